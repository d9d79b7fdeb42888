//! `anyops demo`.

use std::io::{self, Write};
use std::num::NonZeroUsize;

use anyops::case::{Case, Target, Timing};
use anyops::{Device, Error, ErrorKind};

use crate::progress::with_progress;
use crate::workloads::{differences_from_reference, for_demo};
use crate::{Status, microseconds, refuse};

const REPEAT: NonZeroUsize = NonZeroUsize::new(5).unwrap();

pub fn run(out: &mut impl Write) -> io::Result<Status> {
    let device = match Device::shared() {
        Ok(device) => Some(device),
        Err(error) if error.kind() == ErrorKind::NoAdapter => {
            writeln!(out, "Running on the CPU, because {error}")?;
            None
        }
        Err(error) => return Ok(refuse(error)),
    };
    if let Some(adapter) = device.as_ref().map(Device::adapter) {
        let caveat =
            if adapter.is_software() { ": a software adapter, so its times say nothing about a GPU" } else { "" };
        writeln!(out, "Running on {adapter}{caveat}")?;
    }

    writeln!(out)?;
    write_row(out, ["op", "workload", "device µs", "wall µs", "CPU µs", "answers"])?;
    let mut status = Status::Matched;
    let workloads = for_demo();
    for (done, workload) in workloads.iter().enumerate() {
        let work = || measure(&workload.case, device.as_ref());
        let Measured { on_cpu, on_device, differences } =
            match with_progress(done, workloads.len(), workload.case.op(), work) {
                Ok(measured) => measured,
                Err(error) => return Ok(refuse(format_args!("{}: {error}", workload.case.op()))),
            };
        let verdict = match (on_device, differences.is_empty()) {
            (None, _) => "reference only",
            (_, true) => "match the reference",
            (_, false) => "MISMATCH",
        };
        let times =
            [on_device.and_then(|time| time.device_us), on_device.map(|time| time.wall_us), Some(on_cpu.wall_us)];
        let [device_us, wall_us, cpu_us] = times.map(microseconds);
        write_row(out, [workload.case.op(), &workload.description, &device_us, &wall_us, &cpu_us, verdict])?;
        for difference in differences {
            writeln!(out, "    {difference}")?;
            status = Status::Mismatched;
        }
    }
    writeln!(
        out,
        "\nNext: `anyops doctor` tests every adapter, and `anyops replay FILE` runs a workload of your own."
    )?;
    Ok(status)
}

fn write_row(out: &mut impl Write, [op, workload, device, wall, cpu, verdict]: [&str; 6]) -> io::Result<()> {
    writeln!(out, "{op:<19} {workload:<25} {device:>9} {wall:>9} {cpu:>9}  {verdict}")
}

struct Measured {
    on_cpu: Timing,
    on_device: Option<Timing>,
    differences: Vec<String>,
}

fn measure(case: &Case, device: Option<&Device>) -> Result<Measured, Error> {
    let on_cpu = case.prepare(Target::Cpu)?.time(NonZeroUsize::MIN)?;
    let Some(target) = device.map(Target::Device) else {
        return Ok(Measured { on_cpu, on_device: None, differences: vec![] });
    };
    let differences = differences_from_reference(case, target)?;
    Ok(Measured { on_cpu, on_device: Some(case.prepare(target)?.time(REPEAT)?), differences })
}
