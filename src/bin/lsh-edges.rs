fn main() -> std::process::ExitCode {
    dedupipe::cli::main(&dedupipe::tools::lsh_edges::COMMAND)
}
