//! Running and timing a case.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use super::contents::{Case, Outputs};
use super::passes::Passes;
use super::value::Value;
use crate::error::Result;
use crate::op;
use crate::runtime::{Device, Timestamps, Waiting, block_on};

/// One short run is not enough for the clocks and caches to recover from loading a case.
const WARM_UP: Duration = Duration::from_millis(100);

/// Where a case runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Target<'a> {
    /// In the references of [`cpu`](crate::cpu).
    Cpu,
    /// On a device.
    Device(&'a Device),
    /// On a device, with the feature maps of ROI ops and `deform_conv` uploaded by [`Device::upload_channels_last`].
    ChannelsLast(&'a Device),
}

/// Median times of a call, in microseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Timing {
    /// From the call until the host knows that the result is ready, how many rows it has, and that it has no error.
    pub wall_us: f64,
    /// From the first dispatch to the last. It is absent on the CPU, and on adapters without timestamps.
    pub device_us: Option<f64>,
}

/// A case whose inputs are where it runs. Each run does all of the op's work afresh.
pub struct Prepared<'a> {
    /// A call that its shapes refuse has nothing uploaded, and fails when it runs.
    passes: Result<Passes<'a>>,
    device: Option<Device>,
}

struct Run {
    outputs: Vec<(String, op::Value<'static>)>,
    spans: Vec<(&'static str, f64)>,
}

impl Case {
    /// Reads the options and uploads the inputs.
    ///
    /// # Errors
    ///
    /// Fails if the op, an option or an input is unknown, missing or of the wrong type.
    pub fn prepare(&self, target: Target<'_>) -> Result<Prepared<'_>> {
        let (passes, device) = (
            Passes::of(self)?,
            match target {
                Target::Cpu => None,
                Target::Device(device) | Target::ChannelsLast(device) => Some(device),
            },
        );
        let passes = match (passes.forward.check(device), device) {
            (Ok(()), Some(device)) => Ok(passes.uploaded(device, matches!(target, Target::ChannelsLast(_)))?),
            (checked, _) => checked.map(|()| passes),
        };
        Ok(Prepared { passes, device: device.cloned() })
    }
}

impl Prepared<'_> {
    /// Runs the op and fetches every output.
    pub fn outputs(&self) -> Result<Outputs> {
        block_on(|waiting| self.fetch(waiting))
    }

    /// Like [`outputs`](Self::outputs), without blocking the thread on a device, as a browser requires.
    pub async fn outputs_async(&self) -> Result<Outputs> {
        self.fetch(Waiting::InBackground).await
    }

    async fn fetch(&self, waiting: Waiting) -> Result<Outputs> {
        let mut values = BTreeMap::new();
        for (name, output) in self.run(false, Timestamps::Off, waiting).await?.outputs {
            values.insert(name, Value::of(&output.fetched(waiting).await?));
        }
        Ok(Outputs(values))
    }

    /// Times `repeat` warm runs. An output that is made only on request, as NMS's `owner` is, is left out
    /// here unless the case expects it.
    ///
    /// Timestamps cost wall time, so device time comes from as many runs again.
    pub fn time(&self, repeat: NonZeroUsize) -> Result<Timing> {
        let mut warm_up = Duration::ZERO;
        while warm_up < WARM_UP {
            warm_up += self.wall_time()?.max(Duration::from_micros(1));
        }
        let walls = (0..repeat.get()).map(|_| Ok(self.wall_time()?.as_secs_f64() * 1e6));
        let wall_us = median(walls.collect::<Result<_>>()?);
        Ok(Timing { wall_us, device_us: self.spans(repeat, Timestamps::Whole)?.first().map(|&(_, time)| time) })
    }

    /// Each dispatch's kernel and median microseconds over `repeat` runs. Without timestamps the list is empty.
    ///
    /// Timing a dispatch apart adds a few microseconds to it. The kernels' names may change between releases.
    pub fn profile(&self, repeat: NonZeroUsize) -> Result<Vec<(&'static str, f64)>> {
        self.spans(repeat, Timestamps::EachDispatch)
    }

    fn spans(&self, repeat: NonZeroUsize, timestamps: Timestamps) -> Result<Vec<(&'static str, f64)>> {
        if self.device.is_none() {
            return Ok(vec![]);
        }
        let mut runs: Vec<Vec<_>> = vec![];
        for _ in 0..repeat.get() {
            match block_on(|waiting| self.run(true, timestamps, waiting))?.spans {
                spans if spans.is_empty() => return Ok(vec![]),
                spans => runs.push(spans),
            }
        }
        let times = |span: usize| runs.iter().filter_map(|run| Some(run.get(span)?.1)).collect();
        Ok(runs[0].iter().enumerate().map(|(span, &(name, _))| (name, median(times(span)))).collect())
    }

    fn wall_time(&self) -> Result<Duration> {
        // The clock is read only where blocking is allowed: a browser has neither.
        block_on(|waiting| async move {
            let start = Instant::now();
            let _outputs = self.run(true, Timestamps::Off, waiting).await?;
            Ok(start.elapsed())
        })
    }

    async fn run(&self, is_timed: bool, timestamps: Timestamps, waiting: Waiting) -> Result<Run> {
        let mut recording = self.device.as_ref().map(Device::record);
        let outputs = self.passes.as_ref().map_err(Clone::clone)?.run(recording.as_mut(), is_timed)?;
        let spans = match recording {
            Some(recording) => recording.run(timestamps, waiting).await?,
            None => vec![],
        };
        Ok(Run { outputs, spans })
    }
}

impl fmt::Debug for Prepared<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").finish_non_exhaustive()
    }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[(times.len() - 1) / 2].midpoint(times[times.len() / 2])
}
