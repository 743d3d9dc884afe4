fn main() -> std::process::ExitCode {
    dedupipe::cli::main(&dedupipe::tools::bloom_filter::COMMAND)
}
