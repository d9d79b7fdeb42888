//! A backbone's weights, from a PyTorch state dict saved as safetensors.

use std::path::Path;

use anyops::ndarray::{ArrayD, Ix1, Ix5};
use safetensors::SafeTensors;

use crate::networks::{Layer, Network, Plan, Result, Stage};

const BATCH_NORM_EPS: f32 = 1e-3;

pub fn read_stages(path: &Path, network: Network) -> Result<Vec<Stage>> {
    let read = || -> Result<_> {
        let bytes = std::fs::read(path)?;
        let file = SafeTensors::deserialize(&bytes)?;
        let first = &network.plans(1)[0].layers[0];
        let weights = find(&file, &first.conv, "weight")?.map_or(0, |weight| weight.len());
        let features = (weights / first.shape.iter().product::<usize>()).max(3);
        network.plans(features).iter().map(|stage| stage.map(|plan| read_layer(&file, plan))).collect()
    };
    read().map_err(|error| format!("cannot load weights from {}: {error}", path.display()).into())
}

fn read_layer(file: &SafeTensors<'_>, plan: &Plan) -> Result<Layer> {
    let [out_channels, z, y, x, in_channels] = plan.shape;
    let spconv_1_shape = [z, y, x, in_channels, out_channels];
    let weight = read(file, &plan.conv, "weight", &[&plan.shape, &spconv_1_shape])?.into_dimensionality::<Ix5>()?;
    let weight = if weight.shape() == plan.shape { weight } else { weight.permuted_axes([4, 0, 1, 2, 3]) };

    let vector =
        |module, name| -> Result<_> { Ok(read(file, module, name, &[&[out_channels]])?.into_dimensionality::<Ix1>()?) };
    let scale = vector(&plan.norm, "weight")? / (vector(&plan.norm, "running_var")? + BATCH_NORM_EPS).sqrt();
    let mut shift = -vector(&plan.norm, "running_mean")?;
    if find(file, &plan.conv, "bias")?.is_some() {
        shift += &vector(&plan.conv, "bias")?;
    }
    Ok(Layer { weight, bias: vector(&plan.norm, "bias")? + shift * &scale, scale, ends_block: plan.ends_block })
}

fn read(file: &SafeTensors<'_>, module: &str, name: &str, shapes: &[&[usize]]) -> Result<ArrayD<f32>> {
    let array = find(file, module, name)?.ok_or_else(|| format!("no name ends in {module}.{name}: see --network"))?;
    if !shapes.contains(&array.shape()) {
        return Err(format!("{module}.{name} must have a shape among {shapes:?}, but has {:?}", array.shape()).into());
    }
    Ok(array)
}

/// The name may have any prefix, as it does in a whole detector's checkpoint.
fn find(file: &SafeTensors<'_>, module: &str, name: &str) -> Result<Option<ArrayD<f32>>> {
    let ending = format!(".{module}.{name}");
    match &file.iter().filter(|(name, _)| format!(".{name}").ends_with(&ending)).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [(name, tensor)] => Ok(Some(crate::saved::floats(name, tensor)?)),
        several => Err(format!("one name must end in {module}.{name}, but {} do", several.len()).into()),
    }
}

#[cfg(test)]
mod tests {
    use anyops::ndarray::Array1;
    use safetensors::Dtype;
    use safetensors::tensor::TensorView;

    use super::*;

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
        let (folder, saved) = (tempfile::tempdir().unwrap(), Network::Second.random_stages().unwrap());
        let path = folder.path().join("weights.safetensors");
        for axes in [[0, 1, 2, 3, 4], [1, 2, 3, 4, 0]] {
            save(&path, &saved, axes);
            let read = read_stages(&path, Network::Second).unwrap();
            for (read, saved) in read.iter().zip(&saved).flat_map(|(read, saved)| read.layers.iter().zip(&saved.layers))
            {
                assert!(read.weight == saved.weight);
                assert!((read.scale[0] - 2.0).abs() < 1e-5 && (read.bias[0] + 5.0).abs() < 1e-5);
            }
        }
        save(&path, &saved[..7], [0, 1, 2, 3, 4]);
        assert!(read_stages(&path, Network::Second).err().unwrap().to_string().contains("middle_conv.39.weight"));
    }
}
