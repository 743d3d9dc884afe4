fn main() -> std::process::ExitCode {
    dedupipe::cli::main(&dedupipe::tools::apply_clusters::COMMAND)
}
