fn main() -> std::process::ExitCode {
    delay::cli::main()
}
