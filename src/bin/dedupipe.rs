fn main() -> std::process::ExitCode {
    dedupipe::pipeline::main()
}
