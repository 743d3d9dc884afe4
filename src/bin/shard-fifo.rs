fn main() -> std::process::ExitCode {
    dedupipe::cli::main(&dedupipe::tools::shard_fifo::COMMAND)
}
