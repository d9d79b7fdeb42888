//! `anyops replay`.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyops::case::{Case, Target, Timing};
use anyops::{Device, DeviceOptions, Error, ErrorKind};

use crate::progress::with_progress;
use crate::{Status, microseconds, refuse};

#[derive(clap::Args)]
pub struct Arguments {
    /// Case files (safetensors)
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Run the reference on the CPU, with no adapter
    #[arg(long)]
    cpu: bool,
    /// Write the outputs of one case to this safetensors file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Time this many warm runs, with the inputs already on the device
    #[arg(long, value_name = "N")]
    repeat: Option<NonZeroUsize>,
    /// Print one JSON object for each case, on a line of its own
    #[arg(long)]
    json: bool,
    /// Upload the feature maps of ROI ops and deform_conv with each pixel's channels side by side
    #[arg(long)]
    channels_last: bool,
    /// Use no optional feature of the adapter, and only WebGPU's default limits
    #[arg(long)]
    plain: bool,
    /// List the device time of each dispatch
    #[arg(long, conflicts_with_all = ["cpu", "json"])]
    profile: bool,
    /// Cut tensors into buffers of this size. It serves the project's own tests
    #[arg(long, hide = true, default_value_t = usize::MAX)]
    max_buffer_bytes: usize,
}

/// What became of one file.
struct Report {
    status: Status,
    verdict: &'static str,
    details: Vec<String>,
    timing: Option<Timing>,
}

impl Report {
    fn untimed(status: Status, verdict: &'static str, details: Vec<String>) -> Self {
        Self { status, verdict, details, timing: None }
    }
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> io::Result<Status> {
    if let Some(path) = &arguments.out {
        let [case] = &arguments.files[..] else {
            return Ok(refuse(format_args!("--out takes one case, but there are {}", arguments.files.len())));
        };
        if path.canonicalize().is_ok_and(|path| case.canonicalize().is_ok_and(|case| case == path)) {
            return Ok(refuse(format_args!("--out would overwrite the case itself, {}", case.display())));
        }
    }
    let options = DeviceOptions::new().plain(arguments.plain).max_buffer_bytes(arguments.max_buffer_bytes);
    let device = match (!arguments.cpu).then(|| Device::open(options)).transpose() {
        Ok(device) => device,
        Err(error) => return Ok(refuse(format_args!("{error}\nTo run without an adapter, pass --cpu."))),
    };
    let target = match &device {
        None => Target::Cpu,
        Some(device) if arguments.channels_last => Target::ChannelsLast(device),
        Some(device) => Target::Device(device),
    };
    let adapter = device.as_ref().map_or("cpu".into(), |device| device.adapter().to_string());

    if !arguments.json {
        writeln!(out, "On {adapter}")?;
        write_row(out, arguments, ["result", "op", "device µs", "wall µs", "file"])?;
    }
    let mut statuses = vec![];
    for (done, path) in arguments.files.iter().enumerate() {
        let file = path.to_string_lossy();
        let (case, ran) = with_progress(done, arguments.files.len(), &file, || {
            let case = Case::read(path);
            let ran = case.as_ref().map_err(Clone::clone).and_then(|case| run_case(case, target, arguments));
            (case.ok(), ran)
        });
        let report = ran.unwrap_or_else(|error| match &case {
            Some(case) => judge_refusal(case, path, &error),
            None => Report::untimed(refuse(error), "REFUSED", vec![]),
        });
        let op = case.as_ref().map(Case::op);
        let (device_us, wall_us) =
            report.timing.map_or((None, None), |timing| (timing.device_us, Some(timing.wall_us)));
        if arguments.json {
            let matched = report.status == Status::Matched;
            let line = serde_json::json!({
                "file": file, "op": op, "adapter": adapter, "matched": matched, "device_us": device_us, "wall_us": wall_us,
            });
            writeln!(out, "{line}")?;
            for detail in report.details.iter().filter(|_| !matched) {
                writeln!(io::stderr(), "{file}: {detail}")?;
            }
        } else {
            let op = op.unwrap_or("-").escape_debug().to_string();
            write_row(out, arguments, [report.verdict, &op, &microseconds(device_us), &microseconds(wall_us), &file])?;
            report.details.iter().try_for_each(|detail| writeln!(out, "    {detail}"))?;
        }
        statuses.push(report.status);
    }
    if !arguments.json {
        let good = statuses.iter().filter(|&&status| status == Status::Matched).count();
        writeln!(out, "{good} of {} cases ran as they should", statuses.len())?;
    }
    Ok(statuses.into_iter().max().unwrap_or(Status::Matched))
}

fn write_row(
    out: &mut impl Write,
    arguments: &Arguments,
    [verdict, op, device, wall, file]: [&str; 5],
) -> io::Result<()> {
    let times = if arguments.repeat.is_some() { format!("{device:>10} {wall:>10}  ") } else { String::new() };
    writeln!(out, "{verdict:<9} {op:<22} {times}{file}")
}

fn judge_refusal(case: &Case, path: &Path, error: &Error) -> Report {
    let is_refusal = matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::TooLarge);
    let status = match case.expected_error() {
        Some(word) if is_refusal && error.to_string().contains(word) => {
            return Report::untimed(Status::Matched, "matched", vec![format!("refused, as it should be: {error}")]);
        }
        Some(word) => {
            refuse(format_args!("{}: {error} (the case expects a refusal that names {word:?})", path.display()))
        }
        None => refuse(format_args!("{}: {error}", path.display())),
    };
    Report::untimed(status, "REFUSED", vec![])
}

fn run_case(case: &Case, target: Target<'_>, arguments: &Arguments) -> Result<Report, Error> {
    let prepared = case.prepare(target)?;
    let outputs = prepared.outputs()?;
    if let Some(path) = &arguments.out {
        outputs.write(path)?;
    }
    let mut details: Vec<_> = match case.expected_error() {
        Some(word) => vec![format!("the call ran, but should have been refused with a message that names {word:?}")],
        None => case.mismatches(&outputs)?.iter().map(ToString::to_string).collect(),
    };
    let (status, verdict) = match (details.is_empty(), case.expected().next()) {
        (false, _) => (Status::Mismatched, "MISMATCH"),
        (true, Some(_)) => (Status::Matched, "matched"),
        (true, None) => (Status::Matched, "ran"),
    };
    drop(outputs);

    let repeat = arguments.repeat.unwrap_or(NonZeroUsize::MIN);
    let timing = (arguments.repeat.is_some() || arguments.json).then(|| prepared.time(repeat)).transpose()?;
    if arguments.profile {
        let dispatches = prepared.profile(repeat)?;
        if dispatches.is_empty() {
            details.push("no profile: the adapter gave no timestamps".into());
        }
        details.extend(dispatches.iter().map(|(kernel, time)| format!("{time:>10.1} µs  {kernel}")));
    }
    Ok(Report { status, verdict, details, timing })
}
