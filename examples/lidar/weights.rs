//! SpMiddleFHD's weights, from a PyTorch state dict saved as safetensors.

use std::path::Path;

use anyops::f16;
use anyops::ndarray::{ArrayD, Ix1, Ix5};
use safetensors::{Dtype, SafeTensors};

use crate::backbone::{Layer, Result, Stage, stages};

const BATCH_NORM_EPS: f32 = 1e-3;

pub fn read_stages(path: &Path) -> Result<Vec<Stage>> {
    let read = || {
        let bytes = std::fs::read(path)?;
        let file = SafeTensors::deserialize(&bytes)?;
        stages(|position, shape| read_layer(&file, position, shape))
    };
    read().map_err(|error| format!("cannot load weights from {}: {error}", path.display()).into())
}

/// In `middle_conv`, each convolution is followed by its batch norm and its ReLU.
fn read_layer(file: &SafeTensors<'_>, position: usize, shape: [usize; 5]) -> Result<Layer> {
    let [out_channels, z, y, x, in_channels] = shape;
    let spconv_1_shape = [z, y, x, in_channels, out_channels];
    let weight = read_tensor(file, 3 * position, "weight", &[&shape, &spconv_1_shape])?.into_dimensionality::<Ix5>()?;
    let weight = if weight.shape() == shape { weight } else { weight.permuted_axes([4, 0, 1, 2, 3]) };

    let norm = |name| -> Result<_> {
        Ok(read_tensor(file, 3 * position + 1, name, &[&[out_channels]])?.into_dimensionality::<Ix1>()?)
    };
    let scale = norm("weight")? / (norm("running_var")? + BATCH_NORM_EPS).sqrt();
    Ok(Layer { weight, bias: norm("bias")? - norm("running_mean")? * &scale, scale })
}

/// The name may have any prefix, as it does in a whole detector's checkpoint.
fn read_tensor(file: &SafeTensors<'_>, module: usize, name: &str, shapes: &[&[usize]]) -> Result<ArrayD<f32>> {
    let ending = format!("middle_conv.{module}.{name}");
    let matches: Vec<_> = file.iter().filter(|(name, _)| name.ends_with(&ending)).collect();
    let [(name, tensor)] = &matches[..] else {
        return Err(format!("one tensor's name must end in {ending}, but {} do", matches.len()).into());
    };
    if !shapes.contains(&tensor.shape()) {
        return Err(format!("{name} must have a shape among {shapes:?}, but has {:?}", tensor.shape()).into());
    }
    let values = match tensor.dtype() {
        Dtype::F32 => tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
        Dtype::F16 => tensor.data().as_chunks().0.iter().map(|&bytes| f16::from_le_bytes(bytes).into()).collect(),
        other => return Err(format!("{name} must be F32 or F16, but is {other}").into()),
    };
    Ok(ArrayD::from_shape_vec(tensor.shape(), values)?)
}

#[cfg(test)]
mod tests {
    use anyops::ndarray::Array1;
    use safetensors::tensor::TensorView;

    use super::*;
    use crate::backbone::random_stages;

    /// Saves each layer with its weight's axes in the order `axes`, and a batch norm that folds to a scale of 2.
    fn save(path: &Path, stages: &[Stage], axes: [usize; 5]) {
        let mut arrays = vec![];
        for (position, layer) in stages.iter().flat_map(|stage| &stage.layers).enumerate() {
            arrays.push((3 * position, "weight", layer.weight.clone().permuted_axes(axes).into_dyn()));
            for (name, value) in [("weight", 4.0), ("bias", 1.0), ("running_mean", 3.0), ("running_var", 3.999)] {
                arrays.push((3 * position + 1, name, Array1::from_elem(layer.bias.len(), value).into_dyn()));
            }
        }
        let bytes: Vec<Vec<u8>> =
            arrays.iter().map(|(.., array)| array.iter().flat_map(|value| value.to_le_bytes()).collect()).collect();
        let tensors = arrays.iter().zip(&bytes).map(|((module, name, array), bytes)| {
            (
                format!("net.middle_conv.{module}.{name}"),
                TensorView::new(Dtype::F32, array.shape().to_vec(), bytes).unwrap(),
            )
        });
        safetensors::serialize_to_file(tensors, None, path).unwrap();
    }

    #[test]
    fn reads_both_layouts_and_names_what_is_missing() {
        let (folder, saved) = (tempfile::tempdir().unwrap(), random_stages().unwrap());
        let path = folder.path().join("weights.safetensors");
        for axes in [[0, 1, 2, 3, 4], [1, 2, 3, 4, 0]] {
            save(&path, &saved, axes);
            let read = read_stages(&path).unwrap();
            for (read, saved) in read.iter().zip(&saved).flat_map(|(read, saved)| read.layers.iter().zip(&saved.layers))
            {
                assert!(read.weight == saved.weight);
                assert!((read.scale[0] - 2.0).abs() < 1e-5 && (read.bias[0] + 5.0).abs() < 1e-5);
            }
        }
        save(&path, &saved[..7], [0, 1, 2, 3, 4]);
        assert!(read_stages(&path).err().unwrap().to_string().contains("middle_conv.39.weight"));
    }
}
