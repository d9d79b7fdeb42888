//! The ops that follow a kernel's links.

use half::f16;
use ndarray::{Array1, Ix1, Ix2, IxDyn};

use super::voxels::{duplicates, sites, sparse_outputs};
use crate::case::Case;
use crate::case::arguments::{Arguments, Signature};
use crate::case::run::{Call, Named, Output, Target, named};
use crate::element::Float;
use crate::error::{Error, Result, invalid, require};
use crate::{ConvGradients, ConvKind, ConvOptions, PairsOptions, PairsOutput, SparseArray, SparseTensor, cpu};

const KINDS: [(&str, ConvKind); 3] =
    [("submanifold", ConvKind::Submanifold), ("regular", ConvKind::Regular), ("transposed", ConvKind::Transposed)];

/// The options of the sites and of a kernel, and then an op's own.
macro_rules! options {
    ($($own:literal),*) => {
        &["batch_size", "spatial_shape", "duplicates", "stride", "padding", "dilation", "max_sites", $($own),*]
    };
}

pub fn indice_pairs<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn outputs(found: PairsOutput<impl Output, impl Output, impl Output>) -> Vec<Named> {
        vec![
            named("out_coords", found.out_coords),
            named("pair_counts", found.pair_counts),
            named("pairs", found.pairs),
        ]
    }

    let signature = Signature { inputs: &["coords"], options: options!["kernel_size", "kind", "output_padding"] };
    let args = Arguments::new(case, &signature)?;
    let options = kernel(&args, kind(&args, "indice_pairs")?, args.required("kernel_size")?)?;
    let options = options.duplicates(duplicates(&args)?);
    let (batch_size, shape): (usize, Vec<usize>) = (args.required("batch_size")?, args.required("spatial_shape")?);

    let coords = args.integers::<Ix2>("coords")?;
    let Some(device) = target.device() else {
        return Call::on_cpu(move |_| cpu::indice_pairs(&coords, batch_size, &shape, options.clone()).map(outputs));
    };
    let coords = device.upload(&coords)?;
    Call::on(device, move |recording, _| {
        recording.indice_pairs(&coords, batch_size, &shape, options.clone()).map(outputs)
    })
}

pub fn sparse_conv<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn gradients(found: ConvGradients<impl Output, impl Output, impl Output>) -> [Named; 3] {
        [named("grad_features", found.features), named("grad_weight", found.weight), named("grad_bias", found.bias)]
    }

    fn of<'a, T: Float>(args: &Arguments<'a>, target: Target<'_>) -> Result<Call<'a>> {
        let (sites, features) = (sites(args)?, args.input::<T, Ix2>("features")?);
        let weight = args.input::<T, IxDyn>("weight")?;
        let (shape, axes) = (weight.shape(), sites.spatial_shape().len());
        require!(
            shape.len() == axes + 2,
            "weight must have the shape [Cout, *kernel_size, Cin], with the {axes} axes of spatial_shape, but has \
             {shape:?}"
        );
        let kernel = kernel(args, kind(args, "sparse_conv")?, shape[1..=axes].to_vec())?;
        let (scale, bias) = (vector(args, "scale")?, vector(args, "bias")?);
        let [is_inverse, relu]: [bool; 2] =
            [args.option("inverse")?, args.option("relu")?].map(Option::unwrap_or_default);
        let grad_output = args.has("grad_output").then(|| args.input::<T, Ix2>("grad_output")).transpose()?;
        require!(
            grad_output.is_none() || (scale.is_none() && !relu),
            "scale and relu have no backward pass, but there is a grad_output"
        );

        let Some(device) = target.device() else {
            return Call::on_cpu(move |_| {
                let map = cpu::site_map(&sites, kernel.clone()).map_err(blame_weight)?;
                let map = if is_inverse { map.inverse() } else { map };
                let input = SparseArray::new(map.input_sites().clone(), features.to_owned());
                let options = ConvOptions::new().scale(&scale).bias(&bias).relu(relu);
                let output = cpu::sparse_conv(&input, &map, &weight, options)?;
                let mut outputs = sparse_outputs(&output.sites, output.features);
                if let Some(grad_output) = &grad_output {
                    outputs.extend(gradients(cpu::sparse_conv_backward(grad_output, &input, &map, &weight)?));
                }
                Ok(outputs)
            });
        };
        let (sites, features, weight) =
            (device.upload_sites(&sites)?, device.upload(&features)?, device.upload(&weight)?);
        let upload = |vector: Option<Array1<f32>>| vector.map(|vector| device.upload(&vector)).transpose();
        let (scale, bias) = (upload(scale)?, upload(bias)?);
        let grad_output = grad_output.map(|grad_output| device.upload(&grad_output)).transpose()?;
        Call::on(device, move |recording, _| {
            let map = recording.site_map(&sites, kernel.clone()).map_err(blame_weight)?;
            let map = if is_inverse { map.inverse() } else { map };
            let input = SparseTensor::new(map.input_sites().clone(), features.clone());
            let options = ConvOptions::new().scale(&scale).bias(&bias).relu(relu);
            let output = recording.sparse_conv(&input, &map, &weight, options)?;
            let mut outputs = sparse_outputs(&output.sites, output.features);
            if let Some(grad_output) = &grad_output {
                outputs.extend(gradients(recording.sparse_conv_backward(grad_output, &input, &map, &weight)?));
            }
            Ok(outputs)
        })
    }

    let inputs = &["coords", "features", "weight", "scale", "bias", "grad_output"];
    let args =
        Arguments::new(case, &Signature { inputs, options: options!["kind", "output_padding", "inverse", "relu"] })?;
    if args.is_f16("features") { of::<f16>(&args, target) } else { of::<f32>(&args, target) }
}

pub fn sparse_max_pool<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn of<'a, T: Float>(args: &Arguments<'a>, target: Target<'_>) -> Result<Call<'a>> {
        let kernel = kernel(args, ConvKind::Regular, args.required("kernel_size")?)?;
        let input = SparseArray::new(sites(args)?, args.input::<T, Ix2>("features")?.to_owned());
        let grad_output = args.has("grad_output").then(|| args.input::<T, Ix2>("grad_output")).transpose()?;
        let Some(device) = target.device() else {
            return Call::on_cpu(move |_| {
                let map = cpu::site_map(&input.sites, kernel.clone())?;
                let mut outputs = sparse_outputs(map.output_sites(), cpu::sparse_max_pool(&input, &map)?.features);
                if let Some(grad_output) = &grad_output {
                    outputs.push(named("grad_features", cpu::sparse_max_pool_backward(grad_output, &input, &map)?));
                }
                Ok(outputs)
            });
        };
        let input = device.upload_sparse(&input)?;
        let grad_output = grad_output.map(|grad_output| device.upload(&grad_output)).transpose()?;
        Call::on(device, move |recording, _| {
            let map = recording.site_map(&input.sites, kernel.clone())?;
            let mut outputs = sparse_outputs(map.output_sites(), recording.sparse_max_pool(&input, &map)?.features);
            if let Some(grad_output) = &grad_output {
                outputs.push(named("grad_features", recording.sparse_max_pool_backward(grad_output, &input, &map)?));
            }
            Ok(outputs)
        })
    }

    let signature = Signature { inputs: &["coords", "features", "grad_output"], options: options!["kernel_size"] };
    let args = Arguments::new(case, &signature)?;
    if args.is_f16("features") { of::<f16>(&args, target) } else { of::<f32>(&args, target) }
}

fn kind(args: &Arguments<'_>, op: &str) -> Result<ConvKind> {
    args.choice("kind", &KINDS)?.ok_or_else(|| invalid!("{op} needs the option kind"))
}

fn kernel(args: &Arguments<'_>, kind: ConvKind, size: Vec<usize>) -> Result<PairsOptions> {
    let options = args.set::<_, Vec<_>>(PairsOptions::new(kind, size), "stride", PairsOptions::stride)?;
    let options = args.set::<_, Vec<_>>(options, "padding", PairsOptions::padding)?;
    let options = args.set::<_, Vec<_>>(options, "dilation", PairsOptions::dilation)?;
    let options = args.set::<_, Vec<_>>(options, "output_padding", PairsOptions::output_padding)?;
    args.set(options, "max_sites", PairsOptions::max_sites)
}

/// An optional input with an entry for each channel, which the file may hold as F32 or F16.
fn vector(args: &Arguments<'_>, name: &str) -> Result<Option<Array1<f32>>> {
    if args.is_f16(name) {
        return Ok(Some(args.input::<f16, Ix1>(name)?.mapv(f32::from)));
    }
    args.has(name).then(|| Ok(args.input::<f32, Ix1>(name)?.to_owned())).transpose()
}

/// A convolution's case has no option `kernel_size`, so an error that names it says where it comes from.
fn blame_weight(error: Error) -> Error {
    if !error.to_string().contains("kernel_size") {
        return error;
    }
    Error::new(error.kind(), format_args!("{error} (kernel_size is that of weight)"))
}
