//! The `decode` command.

mod flag_values;
mod generate;
mod input;
mod output;
mod replay;
mod sample;
mod serve;
mod signals;
mod simulate;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Everything between a language model's logits and its text
#[derive(Debug, Parser)]
#[command(name = "decode", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object per line instead of text
    #[arg(long, global = true, display_order = 0)]
    json: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Continue a prompt, or each request of a file
    Generate(Box<generate::Args>),
    /// Hold a conversation at the terminal
    Chat(Box<generate::chat::Args>),
    /// Serve the HTTP APIs of OpenAI and Anthropic
    Serve(Box<serve::Args>),
    /// Show what a sampler chain does to a row of logits
    Sample(Box<sample::Args>),
    /// Measure the n-gram drafter on recorded traffic, with no model
    Replay(replay::Args),
    /// Predict what speculation gains, from acceptance rates
    Simulate(simulate::Args),
}

fn main() -> ExitCode {
    let cli = Cli::parse_from(flag_values::join_switch_values(&Cli::command(), std::env::args_os()));
    let mut output = output::Output::new(cli.json);
    let outcome = match cli.command {
        Command::Generate(args) => generate::run(&args, &mut output),
        Command::Chat(args) => generate::chat::run(&args, &mut output),
        Command::Serve(args) => serve::run(&args, &mut output),
        Command::Sample(args) => sample::run(*args, &mut output),
        Command::Replay(args) => replay::run(&args, &mut output),
        Command::Simulate(args) => simulate::run(&args, &mut output),
    };
    output.exit_code(outcome)
}
