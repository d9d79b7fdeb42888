//! The `anyops` command.

mod demo;
mod doctor;
mod progress;
mod replay;
mod workloads;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Vision ops that run on any GPU.
///
/// The variables WGPU_BACKEND (vulkan, metal, dx12, gl) and WGPU_ADAPTER_NAME choose another adapter than the best.
/// ANYOPS_ADAPTER chooses among identical cards, by the number or the PCI address that `doctor` shows.
#[derive(Parser)]
#[command(name = "anyops", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run four ops on generated workloads, check them and time them (the default)
    Demo,
    /// List the adapters and test each op on each
    Doctor {
        /// Test every option of every op on the default adapter, and print a block to paste into a bug report
        #[arg(long)]
        report: bool,
    },
    /// Run case files and compare the outputs with what they expect
    #[command(after_help = "Exit status: 0 if every case matched, 1 on a mismatch, 2 if a call or file was refused.")]
    Replay(replay::Arguments),
    /// Write every op's samples as case files, with the references' answers. It serves the project's own tests
    #[command(hide = true)]
    Samples { folder: PathBuf },
}

/// How a command ended, from best to worst. It is the exit status.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Matched = 0,
    Mismatched = 1,
    Refused = 2,
}

fn main() -> ExitCode {
    let out = &mut io::stdout().lock();
    let status = match Cli::parse().command.unwrap_or(Command::Demo) {
        Command::Demo => demo::run(out),
        Command::Doctor { report: false } => doctor::run(out),
        Command::Doctor { report: true } => doctor::report(out),
        Command::Replay(arguments) => replay::run(&arguments, out),
        Command::Samples { folder } => Ok(workloads::write_samples(&folder).map_or_else(refuse, |()| Status::Matched)),
    };
    let status = status.unwrap_or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Status::Refused,
        _ => refuse(format_args!("cannot write the report: {error}")),
    });
    ExitCode::from(status as u8)
}

fn refuse(message: impl std::fmt::Display) -> Status {
    // There is nowhere left to report a failure to write this.
    _ = writeln!(io::stderr(), "error: {message}");
    Status::Refused
}

/// A time for a table's column.
fn microseconds(time: Option<f64>) -> String {
    time.map_or("-".into(), |time| format!("{time:.0}"))
}
