//! Both directions gather. Backward finds the winners again, and then each input asks its outputs whether it won.

use crate::element::Float;
use crate::error::Result;
use crate::ops::sparse::pass::{Band, Epilogue, Pass, PassParams, finish, passes};
use crate::ops::sparse::site_map::{Layer, SiteMap};
use crate::runtime::{Buffer, Recording, kernel};
use crate::tensor::Tensor;

kernel!(WINNERS: PassParams = "sparse/max_pool/winners");
kernel!(COLLECT: PassParams = "sparse/max_pool/collect");

pub fn max_pool<T: Float>(
    recording: &mut Recording,
    features: &Tensor<T>,
    map: &SiteMap,
    layer: Layer,
) -> Result<Tensor<T>> {
    let output = recording.output_features(layer.outputs, layer.channels)?;
    for band in Band::for_sums(recording, &output, layer.outputs.capacity)? {
        let winners = Winners::find(recording, features, map, layer, &band)?;
        finish::<T>(recording, winners.params, &winners.values, Epilogue::default(), &band.buffer)?;
    }
    Ok(output)
}

pub fn gradient<T: Float>(
    recording: &mut Recording,
    grad_output: &Tensor<T>,
    features: &Tensor<T>,
    map: &SiteMap,
    layer: Layer,
) -> Result<Tensor<T>> {
    let grads = Band::for_sums(recording, grad_output, layer.outputs.capacity)?;
    let winners = grads.iter().map(|band| Ok(Winners::find(recording, features, map, layer, band)?.offsets));
    let winners: Vec<_> = winners.collect::<Result<_>>()?;

    let gradient = recording.output_features(layer.inputs, layer.channels)?;
    for band in Band::for_sums(recording, &gradient, layer.inputs.capacity)? {
        let params = PassParams::new(layer.inputs, layer.channels, layer.channels).for_band(&band);
        let sums = params.sums(recording)?;
        for Pass { params, table, source } in
            passes(params, &map.by_input, &grads, recording.device().adapter().loop_budget())
        {
            params.for_elements(recording, |params| {
                let collect =
                    COLLECT.with(params).element::<T>().read("table", table).read("grad_output", &grads[source].buffer);
                collect.read("winners", &winners[source]).write("sums", &sums)
            })?;
        }
        finish::<T>(recording, params, &sums, Epilogue::default(), &band.buffer)?;
    }
    Ok(gradient)
}

/// For each element of a band of output rows, the largest input as f32, and its offset.
struct Winners {
    params: PassParams,
    values: Buffer,
    offsets: Buffer,
}

impl Winners {
    fn find<T: Float>(
        recording: &mut Recording,
        features: &Tensor<T>,
        map: &SiteMap,
        layer: Layer,
        band: &Band,
    ) -> Result<Self> {
        let params = PassParams::new(layer.outputs, layer.channels, layer.channels).for_band(band);
        let (values, offsets) = (params.sums(recording)?, params.sums(recording)?);
        let sources = Band::cut(features, layer.inputs.capacity, usize::MAX)?;
        for Pass { params, table, source } in
            passes(params, &map.by_output, &sources, recording.device().adapter().loop_budget())
        {
            params.for_elements(recording, |params| {
                let find =
                    WINNERS.with(params).element::<T>().read("table", table).read("features", &sources[source].buffer);
                find.write("values", &values).write("winners", &offsets)
            })?;
        }
        Ok(Self { params, values, offsets })
    }
}
