//! `anyops doctor`.

use std::io::{self, Write};

use anyops::case::{Case, Target};
use anyops::catalog::OPS;
use anyops::{Adapter, Device, DeviceOptions, Error};

use crate::workloads::differences_from_reference;
use crate::{Status, refuse};

pub fn run(out: &mut impl Write) -> io::Result<Status> {
    let adapters = match Adapter::all() {
        Ok(adapters) => adapters,
        Err(error) => return Ok(refuse(error)),
    };
    // An op's first sample stands for it, as each kernel takes time to compile.
    let cases = match OPS.iter().map(|op| Ok(Case::samples(op)?.swap_remove(0))).collect::<Result<Vec<_>, Error>>() {
        Ok(cases) => cases,
        Err(error) => return Ok(refuse(error)),
    };
    let mut status = Status::Matched;
    for (index, adapter) in adapters.into_iter().enumerate() {
        describe(out, &adapter, index == 0)?;
        if !self_test(out, adapter, &cases)? {
            status = Status::Mismatched;
        }
        writeln!(out)?;
    }
    writeln!(
        out,
        "To choose another adapter, set WGPU_BACKEND to its back end or WGPU_ADAPTER_NAME to part of its name."
    )?;
    Ok(status)
}

fn describe(out: &mut impl Write, adapter: &Adapter, is_default: bool) -> io::Result<()> {
    let features = adapter.features();
    writeln!(out, "{}{}", adapter.name(), if is_default { "  (the default)" } else { "" })?;
    writeln!(out, "  back end   {}", adapter.backend())?;
    writeln!(out, "  driver     {}", adapter.driver())?;
    writeln!(out, "  runs on    {}", if adapter.is_software() { "the CPU (a software adapter)" } else { "a GPU" })?;
    writeln!(out, "  features   {}", if features.is_empty() { "none".into() } else { features.join(", ") })?;
    for (index, (name, value)) in adapter.limits().into_iter().enumerate() {
        writeln!(out, "  {:<10} {value} {name}", if index == 0 { "limits" } else { "" })?;
    }
    Ok(())
}

/// Returns whether every op matched its reference.
fn self_test(out: &mut impl Write, adapter: Adapter, cases: &[Case]) -> io::Result<bool> {
    let device = Device::open(DeviceOptions::new().adapter(adapter));
    let mut all_passed = true;
    for (index, case) in cases.iter().enumerate() {
        let differences = device.clone().and_then(|device| differences_from_reference(case, Target::Device(&device)));
        let faults = differences.unwrap_or_else(|error| vec![error.to_string()]);
        let verdict = if faults.is_empty() { "ok".into() } else { format!("FAILED: {}", faults.join("; ")) };
        writeln!(out, "  {:<10} {:<22} {verdict}", if index == 0 { "self-test" } else { "" }, case.op())?;
        all_passed &= faults.is_empty();
    }
    Ok(all_passed)
}
