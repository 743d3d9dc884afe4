fn main() -> std::process::ExitCode {
    dedupipe::cli::main(&dedupipe::tools::line_dedupe::COMMAND)
}
