fn main() -> std::process::ExitCode {
    dedupipe::cli::main(&dedupipe::tools::minhash_sig::COMMAND)
}
