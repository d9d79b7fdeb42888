//! Running and timing a case.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::pin::Pin;
use std::time::{Duration, Instant};

use ndarray::{Array, ArrayRef4, Dimension};

use super::{Case, Value};
use crate::element::Element;
use crate::error::Result;
use crate::runtime::{Device, Recording, Timestamps, Waiting, block_on};
use crate::tensor::Tensor;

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
    /// On a device, with ROI feature maps uploaded by [`Device::upload_channels_last`].
    ChannelsLast(&'a Device),
}

impl<'a> Target<'a> {
    pub(super) fn device(self) -> Option<&'a Device> {
        match self {
            Self::Cpu => None,
            Self::Device(device) | Self::ChannelsLast(device) => Some(device),
        }
    }

    pub(super) fn upload_maps<T: Element>(self, device: &Device, maps: &ArrayRef4<T>) -> Result<Tensor<T>> {
        if matches!(self, Self::ChannelsLast(_)) { device.upload_channels_last(maps) } else { device.upload(maps) }
    }
}

/// The outputs of a case, by name.
#[derive(Clone, Debug, PartialEq)]
pub struct Outputs(pub(super) BTreeMap<String, Value>);

impl Outputs {
    /// An output, if the op has it.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// Every output, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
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

/// An array or a tensor that an op returned.
pub(super) trait Output: 'static {
    fn to_value(&self, waiting: Waiting) -> Fetching<'_>;
}

type Fetching<'a> = Pin<Box<dyn Future<Output = Result<Value>> + 'a>>;

impl<T: Element, D: Dimension + 'static> Output for Array<T, D> {
    fn to_value(&self, _: Waiting) -> Fetching<'_> {
        Box::pin(async move { Ok(self.into()) })
    }
}

impl<T: Element> Output for Tensor<T> {
    fn to_value(&self, waiting: Waiting) -> Fetching<'_> {
        Box::pin(async move { Ok(Value::from(&self.read(waiting).await?)) })
    }
}

pub(super) type Named = (String, Box<dyn Output>);

pub(super) fn named(name: impl Into<String>, output: impl Output) -> Named {
    (name.into(), Box::new(output))
}

type OnCpu<'a> = dyn Fn(bool) -> Result<Vec<Named>> + 'a;
type OnDevice = dyn Fn(&mut Recording, bool) -> Result<Vec<Named>>;

/// An op with its arguments in place. The flag says whether the run is timed.
pub(super) enum Call<'a> {
    Cpu(Box<OnCpu<'a>>),
    Device(Device, Box<OnDevice>),
}

impl<'a> Call<'a> {
    pub fn on_cpu(call: impl Fn(bool) -> Result<Vec<Named>> + 'a) -> Result<Self> {
        Ok(Self::Cpu(Box::new(call)))
    }

    pub fn on(device: &Device, call: impl Fn(&mut Recording, bool) -> Result<Vec<Named>> + 'static) -> Result<Self> {
        Ok(Self::Device(device.clone(), Box::new(call)))
    }
}

/// A case whose inputs are where it runs. Each run does all of the op's work afresh.
pub struct Prepared<'a>(Call<'a>);

struct Run {
    outputs: Vec<Named>,
    spans: Vec<(&'static str, f64)>,
}

impl Case {
    /// Reads the options and uploads the inputs.
    ///
    /// # Errors
    ///
    /// Fails if the op, an option or an input is unknown, missing or of the wrong type.
    pub fn prepare(&self, target: Target<'_>) -> Result<Prepared<'_>> {
        super::ops::prepare(self, target).map(Prepared)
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
            values.insert(name, output.to_value(waiting).await?);
        }
        Ok(Outputs(values))
    }

    /// Times `repeat` warm runs. NMS leaves out `owner` here, unless the case expects it.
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
        if matches!(self.0, Call::Cpu(_)) {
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
        let (outputs, spans) = match &self.0 {
            Call::Cpu(call) => (call(is_timed)?, vec![]),
            Call::Device(device, call) => {
                let mut recording = device.record();
                (call(&mut recording, is_timed)?, recording.run(timestamps, waiting).await?)
            }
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
