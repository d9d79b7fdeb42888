//! The same values in another type or shape, between the ops of a recording. On the host, ndarray does these.

use crate::element::Float;
use crate::error::{Result, output_within_limit, require};
use crate::primitives::{convert, copy_as};
use crate::runtime::Recording;
use crate::tensor::Tensor;

impl Recording {
    /// Converts between `f32` and [`f16`](struct@crate::f16), to the nearest value. Rows that an earlier op has yet to
    /// count stay counted with it.
    ///
    /// # Errors
    ///
    /// Fails if the tensor was uploaded channels-last.
    ///
    /// ```
    /// use anyops::{Device, f16, ndarray::array};
    ///
    /// let device = Device::shared()?;
    /// let mut recording = device.record();
    /// let halves = recording.cast::<f16>(&device.upload(&array![0.5_f32, 70_000.0])?)?;
    /// recording.finish()?;
    /// assert_eq!(halves.download()?.flatten(), array![f16::from_f32(0.5), f16::INFINITY]);
    /// # Ok::<(), anyops::Error>(())
    /// ```
    pub fn cast<T: Float>(&mut self, tensor: &Tensor<impl Float>) -> Result<Tensor<T>> {
        let (_, rows) = self.accept_rows("tensor", tensor)?;
        Ok(convert(self, tensor)?.counted_by(0, rows.slot))
    }

    /// The same elements in row-major order, in another shape. Nothing is copied if the tensor lies in one buffer.
    ///
    /// # Errors
    ///
    /// Fails if `shape` has another number of elements, if an earlier op has yet to count the tensor's rows, or if it
    /// was uploaded channels-last.
    ///
    /// # Example: folding a dense grid's height into its channels
    ///
    /// ```
    /// use anyops::{Device, ndarray::Array5};
    ///
    /// let device = Device::shared()?;
    /// let dense = device.upload(&Array5::<f32>::zeros((1, 64, 2, 20, 17)))?;
    /// assert_eq!(device.record().reshape(&dense, &[1, 128, 20, 17])?.shape(), [1, 128, 20, 17]);
    /// # Ok::<(), anyops::Error>(())
    /// ```
    pub fn reshape<T: Float>(&mut self, tensor: &Tensor<T>, shape: &[usize]) -> Result<Tensor<T>> {
        let given = self.accept("tensor", tensor)?;
        let elements = shape.iter().try_fold(1, |product: usize, &size| product.checked_mul(size));
        require!(
            elements == Some(given.iter().product()),
            "shape must have as many elements as the tensor's {given:?}, but is {shape:?}"
        );
        if shape.contains(&0) {
            output_within_limit("shape", shape)?;
        }
        tensor.viewed_as(shape).map_or_else(|| copy_as(self, tensor, shape), Ok)
    }
}
