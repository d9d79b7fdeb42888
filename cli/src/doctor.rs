//! `anyops doctor`.

use std::env::consts::{ARCH, OS};
use std::io::{self, Write};

use anyops::case::{Case, Target};
use anyops::catalog::{OPS, Op};
use anyops::{Adapter, Device, DeviceOptions, Error};

use crate::workloads::differences_from_reference;
use crate::{Status, refuse};

const VARIABLES: [&str; 4] = ["WGPU_BACKEND", "WGPU_ADAPTER_NAME", "ANYOPS_ADAPTER", "WGPU_DX12_COMPILER"];

pub fn run(out: &mut impl Write) -> io::Result<Status> {
    let adapters = match Adapter::all() {
        Ok(adapters) => adapters,
        Err(error) => return Ok(refuse(error)),
    };
    let mut status = Status::Matched;
    for (number, adapter) in adapters.into_iter().enumerate() {
        // An op's first sample stands for it, as each kernel takes time to compile.
        status = status.max(examine(out, number, adapter, 1)?);
        writeln!(out)?;
    }
    writeln!(
        out,
        "To choose another adapter, set WGPU_BACKEND to its back end, WGPU_ADAPTER_NAME to part of its name, or \
         ANYOPS_ADAPTER to its number."
    )?;
    Ok(status)
}

/// Lines come as they are known, so that a driver's crash leaves the name of the op.
pub fn report(out: &mut impl Write) -> io::Result<Status> {
    writeln!(out, "```text\nanyops {} on {OS} {ARCH}", env!("CARGO_PKG_VERSION"))?;
    for (name, value) in VARIABLES.iter().filter_map(|name| Some(name).zip(std::env::var_os(name))) {
        writeln!(out, "{name}={value:?}")?;
    }
    let status = match Adapter::all() {
        Ok(mut adapters) => {
            let status = examine(out, 0, adapters.remove(0), usize::MAX)?;
            adapters.iter().try_for_each(|other| writeln!(out, "not tested: {other}, {}", other.driver()))?;
            status
        }
        Err(error) => writeln!(out, "{error}").map(|()| Status::Refused)?,
    };
    writeln!(out, "```").map(|()| status)
}

/// Describes an adapter, and compares up to `samples` calls of each op with its reference.
fn examine(out: &mut impl Write, number: usize, adapter: Adapter, samples: usize) -> io::Result<Status> {
    let list = |names: String| if names.is_empty() { "none".into() } else { names };
    writeln!(out, "{}{}", adapter.name(), if number == 0 { "  (the default)" } else { "" })?;
    writeln!(out, "  number     {number}{}", adapter.pci_address().map_or(String::new(), |at| format!(", at {at}")))?;
    writeln!(out, "  back end   {}", adapter.backend())?;
    writeln!(out, "  driver     {}", adapter.driver())?;
    writeln!(out, "  runs on    {}", if adapter.is_software() { "the CPU (a software adapter)" } else { "a GPU" })?;
    writeln!(out, "  features   {}", list(adapter.features().join(", ")))?;
    let device = Device::open(DeviceOptions::new().adapter(adapter.clone()));
    writeln!(
        out,
        "  in use     {}",
        list(device.as_ref().map(Device::features_in_use).unwrap_or_default().join(", "))
    )?;
    for (index, (name, value)) in adapter.limits().into_iter().enumerate() {
        writeln!(out, "  {:<10} {value} {name}", if index == 0 { "limits" } else { "" })?;
    }
    let mut status = Status::Matched;
    for (index, op) in OPS.iter().enumerate() {
        write!(out, "  {:<10} {:<22} ", if index == 0 { "self-test" } else { "" }, op.name)?;
        out.flush()?;
        let fault = device.clone().and_then(|device| first_fault(&device, op, samples));
        match fault.unwrap_or_else(|error| Some(error.to_string())) {
            None => writeln!(out, "ok")?,
            Some(fault) => status = writeln!(out, "FAILED: {fault}").map(|()| Status::Mismatched)?,
        }
    }
    Ok(status)
}

fn first_fault(device: &Device, op: &'static Op, samples: usize) -> Result<Option<String>, Error> {
    for (number, case) in Case::samples(op)?.iter().enumerate().take(samples) {
        let differences = differences_from_reference(case, Target::Device(device));
        let faults = differences.unwrap_or_else(|error| vec![error.to_string()]);
        if !faults.is_empty() {
            return Ok(Some(format!("{} (sample {number}, {})", faults.join("; "), case.options())));
        }
    }
    Ok(None)
}
