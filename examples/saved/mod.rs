//! Reading tensors that PyTorch or NumPy saved as safetensors, for the examples.

use anyops::f16;
use anyops::ndarray::ArrayD;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

pub fn floats(name: &str, tensor: &TensorView<'_>) -> Result<ArrayD<f32>, String> {
    let (words, halves) = (tensor.data().as_chunks().0.iter(), tensor.data().as_chunks().0.iter());
    let values = match tensor.dtype() {
        Dtype::F32 => words.map(|&bytes| f32::from_le_bytes(bytes)).collect(),
        Dtype::F16 => halves.map(|&bytes| f16::from_le_bytes(bytes).into()).collect(),
        Dtype::BF16 => halves.map(|&[low, high]| f32::from_le_bytes([0, 0, low, high])).collect(),
        other => return Err(format!("{name} must be F32, F16 or BF16, but is {other}")),
    };
    ArrayD::from_shape_vec(tensor.shape(), values).map_err(|error| format!("{name}: {error}"))
}
