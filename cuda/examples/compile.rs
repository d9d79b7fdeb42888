//! Compiles WGSL files with NVRTC, which needs no GPU: `compile TARGET[,TARGET] FILE...`.
//!
//! A target is `oldest`, `newest`, or a card's architecture such as `90`. `source` prints the C++ instead.

use std::error::Error;
use std::process::ExitCode;
use std::sync::Mutex;

use anyops_cuda::{Nvrtc, Options, translate};
use naga::back::pipeline_constants::process_overrides;
use naga::valid::{Capabilities, ValidationFlags, Validator};

fn compile(nvrtc: &Nvrtc, targets: &str, path: &str) -> Result<(), Box<dyn Error>> {
    let text = std::fs::read_to_string(path)?;
    let module = naga::front::wgsl::parse_str(&text)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
    let (module, info) = process_overrides(&module, &info, None, &Default::default())?;
    let options = Options { label: "main", bounds_checks: false, zero_workgroup_memory: false };
    let source = translate(&module, &info, options)?.source;
    let is_cooperative = text.contains("wgpu_cooperative_matrix");
    let mut known = nvrtc.architectures().iter().copied().filter(|&card| !is_cooperative || card >= 80);
    let (oldest, newest) = (known.next().ok_or("no architecture")?, known.next_back().ok_or("one architecture")?);
    for target in targets.split(',') {
        let card = match target {
            "source" => return Ok(std::io::Write::write_all(&mut std::io::stdout(), source.as_bytes())?),
            "oldest" => oldest,
            "newest" => newest,
            number => number.parse()?,
        };
        nvrtc.compile(&source, nvrtc.target(card)?)?;
    }
    Ok(())
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [targets, paths @ ..] = &arguments[..] else { return Err("usage: compile TARGET[,TARGET] FILE...".into()) };
    let (nvrtc, left) = (Nvrtc::find(&[])?, Mutex::new(paths.iter()));
    let work = || {
        let paths = std::iter::from_fn(|| left.lock().unwrap().next());
        paths
            .filter(|path| compile(&nvrtc, targets, path).inspect_err(|error| eprintln!("{path}: {error}")).is_err())
            .count()
    };
    let cores = std::thread::available_parallelism()?.get();
    let failures: usize = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    eprintln!("{nvrtc} compiled {} of {} kernels for {targets}", paths.len() - failures, paths.len());
    Ok(if failures == 0 && !paths.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
