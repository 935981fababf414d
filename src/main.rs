//! The `stoplog` command: its grammar, and the way from each command to its module.

mod commands;
mod demo;
mod doctor;
mod input;
mod output;
mod preview;
mod process;
mod serve;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    api, apply, backfill, cluster, events, explain, replay, segments, status, supervisor, table, task, verify, wait,
};
use crate::output::failure;
use crate::process::{logging, memory};

/// The threads for blocking work take turns. With Tokio's ten seconds, a trickle of work would keep all that a burst started.
const IDLE_THREAD_KEPT: Duration = Duration::from_millis(200);

const EXAMPLES: &str = "\
Examples:
  stoplog demo                 See a cluster lose its leader and a worker, and no row
  stoplog standalone           Run everything in one process
  stoplog preview edits.toml   See what a spec makes of its topic
  stoplog apply edits.toml     Start ingesting
  stoplog status edits         See how it is doing, and how to query its table

STOPLOG_TOKEN holds the token that commands present, and STOPLOG_LOG the log filter, such as `debug`.
The exit status is 0 when done, 1 when refused or failed, and 2 for wrong usage.";

/// Lands Kafka topics in Parquet and Iceberg tables, exactly once.
#[derive(Parser)]
#[command(name = "stoplog", version, after_help = EXAMPLES, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    api: api::Options,
    #[command(flatten)]
    logging: logging::Options,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Standalone(serve::Standalone),
    Coordinator(serve::Coordinator),
    Worker(serve::Worker),
    /// Create a cluster, see its nodes and change them
    #[command(subcommand)]
    Cluster(cluster::Command),
    Doctor(doctor::Args),
    Preview(preview::Args),
    Apply(apply::Args),
    Status(status::Args),
    Wait(wait::Args),
    /// Show, suspend, resume, reset or delete a supervisor
    #[command(subcommand)]
    Supervisor(supervisor::Command),
    /// See and steer tasks
    #[command(subcommand)]
    Task(task::Command),
    /// Skip to fresh data, and follow the backfills that read what was skipped
    #[command(subcommand)]
    Backfill(backfill::Command),
    Segments(segments::Segments),
    /// List, count, retry or discard the records that did not decode
    #[command(subcommand)]
    DeadLetters(commands::dead_letters::Command),
    /// Act on a table in an outside catalog
    #[command(subcommand)]
    Table(table::Table),
    Erase(commands::erase::Args),
    Repair(commands::reread::Repair),
    Reprocess(commands::reread::Reprocess),
    Deduplicate(commands::reread::Deduplicate),
    Events(events::Args),
    Replay(replay::Args),
    Explain(explain::Args),
    Verify(verify::Args),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  stoplog completions bash > ~/.local/share/bash-completion/completions/stoplog")]
    Completions {
        shell: clap_complete::Shell,
    },
}

async fn run(cli: Cli) -> Result<()> {
    let api = || api::Api::new(&cli.api);
    match cli.command {
        Command::Demo(args) => args.run(cli.api.json).await,
        Command::Standalone(args) => args.run().await,
        Command::Coordinator(args) => args.run().await,
        Command::Worker(args) => args.run().await,
        Command::Cluster(command) => command.run(&cli.api).await,
        Command::Doctor(args) => args.run(&cli.api).await,
        Command::Preview(args) => args.run(cli.api.json).await,
        Command::Apply(args) => args.run(&api()?).await,
        Command::Status(args) => args.run(&api()?).await,
        Command::Wait(args) => args.run(&api()?).await,
        Command::Supervisor(command) => command.run(&api()?).await,
        Command::Task(command) => command.run(&api()?).await,
        Command::Backfill(command) => command.run(&api()?).await,
        Command::Segments(args) => args.run(&api()?).await,
        Command::DeadLetters(command) => command.run(&api()?).await,
        Command::Table(command) => command.run(&api()?).await,
        Command::Erase(args) => args.run(&api()?).await,
        Command::Repair(args) => args.run(&api()?).await,
        Command::Reprocess(args) => args.run(&api()?).await,
        Command::Deduplicate(args) => args.run(&api()?).await,
        Command::Events(args) => args.run(&api()?).await,
        Command::Replay(args) => args.run(&api()?).await,
        Command::Explain(args) => args.run(&api()?).await,
        Command::Verify(args) => args.run(&api()?).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "stoplog", &mut script);
            output::write(&script)
        }
    }
}

fn main() {
    let cli = Cli::try_parse().unwrap_or_else(|error| exit_for_usage(&error));
    tune_allocator(&cli.command);
    let json = cli.api.json;
    #[allow(deprecated, reason = "the other provider needs aws-lc to be built")]
    rustls::crypto::ring::default_provider().install_default().expect("no provider is installed before this");
    let outcome = logging::start(&cli.logging).and_then(|()| {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().thread_keep_alive(IDLE_THREAD_KEPT).build()?;
        let outcome = runtime.block_on(run(cli));
        // A look-up on a dead broker must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    exit_at_once(outcome.map_or_else(|error| failure::report(&error, json), |()| ExitCode::SUCCESS))
}

/// Must come before any thread is started.
fn tune_allocator(command: &Command) {
    memory::limit_arenas();
    // A worker takes large buffers all the time, and would pay for fresh pages each time.
    if matches!(command, Command::Coordinator(_)) {
        memory::map_large_blocks();
    }
    if matches!(command, Command::Standalone(_) | Command::Coordinator(_) | Command::Worker(_)) {
        memory::keep_returning_freed();
    }
}

/// Also how `--help` and `--version` end.
fn exit_for_usage(error: &clap::Error) -> ! {
    if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
        failure::report_json("usage", error.to_string().trim_start_matches("error: ").trim_end(), None);
        std::process::exit(error.exit_code());
    }
    error.exit()
}

/// An ordinary exit destroys RocksDB's statics under the threads that still use them, and the process aborts.
#[allow(unsafe_code, reason = "the standard library has no exit that skips C++ destructors")]
fn exit_at_once(code: ExitCode) -> ! {
    let _ = std::io::Write::flush(&mut std::io::stdout());
    // SAFETY: `_exit` has no preconditions.
    unsafe { nix::libc::_exit(i32::from(code != ExitCode::SUCCESS)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grammar_is_consistent() {
        Cli::command().debug_assert();
    }
}
