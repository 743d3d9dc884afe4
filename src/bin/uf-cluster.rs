fn main() -> std::process::ExitCode {
    dedupipe::cli::main(&dedupipe::tools::uf_cluster::COMMAND)
}
