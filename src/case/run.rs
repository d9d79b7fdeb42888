//! Running and timing a case.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use ndarray::{Array, ArrayRef4, Dimension};

use super::{Case, Value};
use crate::element::Element;
use crate::error::Result;
use crate::runtime::{Device, Recording, Timestamps};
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
    fn to_value(&self) -> Result<Value>;
}

impl<T: Element, D: Dimension + 'static> Output for Array<T, D> {
    fn to_value(&self) -> Result<Value> {
        Ok(self.into())
    }
}

impl<T: Element> Output for Tensor<T> {
    fn to_value(&self) -> Result<Value> {
        Ok(Value::from(&self.download()?))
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
    wall_us: f64,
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
        let outputs = self.run(false, Timestamps::Off)?.outputs.into_iter();
        outputs.map(|(name, output)| Ok((name, output.to_value()?))).collect::<Result<_>>().map(Outputs)
    }

    /// Times `repeat` warm runs. NMS leaves out `owner` here, unless the case expects it.
    ///
    /// Timestamps cost wall time, so device time comes from as many runs again.
    pub fn time(&self, repeat: NonZeroUsize) -> Result<Timing> {
        let start = Instant::now();
        while start.elapsed() < WARM_UP {
            self.run(true, Timestamps::Off)?;
        }
        let walls = (0..repeat.get()).map(|_| Ok(self.run(true, Timestamps::Off)?.wall_us));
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
            match self.run(true, timestamps)?.spans {
                spans if spans.is_empty() => return Ok(vec![]),
                spans => runs.push(spans),
            }
        }
        let times = |span: usize| runs.iter().filter_map(|run| Some(run.get(span)?.1)).collect();
        Ok(runs[0].iter().enumerate().map(|(span, &(name, _))| (name, median(times(span)))).collect())
    }

    fn run(&self, is_timed: bool, timestamps: Timestamps) -> Result<Run> {
        let start = Instant::now();
        let (outputs, spans) = match &self.0 {
            Call::Cpu(call) => (call(is_timed)?, vec![]),
            Call::Device(device, call) => {
                let mut recording = device.record();
                (call(&mut recording, is_timed)?, recording.finish_timed(timestamps)?)
            }
        };
        Ok(Run { outputs, wall_us: start.elapsed().as_secs_f64() * 1e6, spans })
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
