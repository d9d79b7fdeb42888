pub mod cpu;
mod gpu;

use ndarray::{Array4, ArrayRef4, ArrayView5};

use crate::element::Float;
use crate::error::{Result, invalid, output_within_limit, require, within_limit};
use crate::runtime::{Device, Recording};
use crate::tensor::Tensor;

const MAX_LEVELS: usize = 32;
/// Up to here an `f32` holds every whole coordinate that a window can reach.
const MAX_PLANE_SIDE: usize = 1 << 23;

/// The options of [`Device::correlation_lookup`]. A bare radius converts to them.
#[derive(Clone, Debug, PartialEq)]
pub struct LookupOptions {
    radius: usize,
}

impl LookupOptions {
    /// Reads windows of `2 * radius + 1` cells each way.
    pub fn new(radius: usize) -> Self {
        Self { radius }
    }
}

impl From<usize> for LookupOptions {
    fn from(radius: usize) -> Self {
        Self::new(radius)
    }
}

impl Device {
    /// Reads a window around each pixel's coordinates from every level of a correlation pyramid, as RAFT and
    /// DROID-SLAM do.
    ///
    /// Level `l` of `volumes` is `[B, H, W, h, w]`: one plane for each pixel. `coords` is `[B, 2, H, W]`, x then y,
    /// in cells of level 0; level `l` is read at `coords / 2^l`. With `D = 2 * radius + 1` the output is
    /// `[B, levels * D * D, H, W]`, and within a level **the x offset is the slow index**. Reading is bilinear, with
    /// zeros off the plane. Non-finite coordinates give zeros.
    ///
    /// # Errors
    ///
    /// Fails, naming the argument, if there is no level or if the shapes disagree.
    ///
    /// # Example: the order of a window
    ///
    /// ```
    /// use anyops::{Device, ndarray::array};
    ///
    /// let volume = array![[[[[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]]]];
    /// let centre = array![[[[1.0]], [[1.0]]]];
    /// let window = Device::shared()?.correlation_lookup(&[volume.view()], &centre, 1)?;
    /// assert_eq!(window.flatten(), array![1.0, 4.0, 7.0, 2.0, 5.0, 8.0, 3.0, 6.0, 9.0]);
    /// # Ok::<(), anyops::Error>(())
    /// ```
    pub fn correlation_lookup<T: Float>(
        &self,
        volumes: &[ArrayView5<'_, T>],
        coords: &ArrayRef4<f32>,
        options: impl Into<LookupOptions>,
    ) -> Result<Array4<T>> {
        let options = options.into();
        check(&shapes_of(volumes), coords.shape(), &options)?;
        let volumes = volumes.iter().map(|volume| self.upload(volume)).collect::<Result<Vec<_>>>()?;
        let mut recording = self.record();
        let output = recording.correlation_lookup(&volumes, &self.upload(coords)?, options)?;
        recording.finish()?;
        output.download_as()
    }
}

impl Recording {
    /// Records [`Device::correlation_lookup`].
    pub fn correlation_lookup<T: Float>(
        &mut self,
        volumes: &[Tensor<T>],
        coords: &Tensor<f32>,
        options: impl Into<LookupOptions>,
    ) -> Result<Tensor<T>> {
        let shapes = volumes.iter().map(|volume| self.accept("a volume", volume)).collect::<Result<Vec<_>>>()?;
        let sizes = check(&shapes, &self.accept("coords", coords)?, &options.into())?;
        gpu::correlation_lookup(self, volumes, coords, &sizes)
    }
}

struct Sizes {
    radius: usize,
    /// The cells along each side of a window.
    side: usize,
    /// The height and width of each level's planes.
    planes: Vec<[usize; 2]>,
    output: [usize; 4],
}

fn shapes_of<T>(volumes: &[ArrayView5<'_, T>]) -> Vec<Vec<usize>> {
    volumes.iter().map(|volume| volume.shape().to_vec()).collect()
}

fn check(volumes: &[Vec<usize>], coords: &[usize], options: &LookupOptions) -> Result<Sizes> {
    let &[batch, 2, height, width] = coords else {
        return Err(invalid!("coords must have the shape [B, 2, H, W], but have {coords:?}"));
    };
    require!(!volumes.is_empty(), "volumes must have at least one level, volume.0, but have none");
    within_limit("the number of volumes", volumes.len(), MAX_LEVELS)?;
    let plane_of = |(level, volume): (usize, &Vec<usize>)| match volume[..] {
        [b, y, x, h, w] if [b, y, x] == [batch, height, width] => {
            within_limit(format_args!("the longer side of volume.{level}"), h.max(w), MAX_PLANE_SIDE).map(|()| [h, w])
        }
        _ => Err(invalid!(
            "volume.{level} must have the shape [{batch}, {height}, {width}, h, w] to go with coords of shape \
             {coords:?}, but has {volume:?}"
        )),
    };
    let planes = volumes.iter().enumerate().map(plane_of).collect::<Result<Vec<_>>>()?;
    let side = options.radius.saturating_mul(2).saturating_add(1);
    let output = [batch, side.saturating_mul(side).saturating_mul(planes.len()), height, width];
    output_within_limit("coords and radius", &output)?;
    Ok(Sizes { radius: options.radius, side, planes, output })
}
