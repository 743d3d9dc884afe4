fn main() -> std::process::ExitCode {
    dedupipe::cli::main(&dedupipe::tools::jsonl_hash::COMMAND)
}
