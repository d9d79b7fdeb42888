use ndarray::{Array2, ArrayRef2};

use crate::element::Float;
use crate::error::Result;
use crate::ops::sparse::site_map::cpu::SiteMap;
use crate::ops::sparse::{SparseArray, check_grad_output, check_output};
use crate::{fallible, interrupt};

/// The reference for [`Device::sparse_max_pool`](crate::Device::sparse_max_pool), with the same arguments and errors.
pub fn sparse_max_pool<T: Float>(input: &SparseArray<T>, map: &SiteMap) -> Result<SparseArray<T>> {
    let winners = winners(input, map)?;
    let value =
        |(row, channel)| winners[[row, channel]].map_or(T::default(), |winner| input.features[[winner, channel]]);
    map.output(fallible::array(winners.dim(), value)?)
}

/// The reference for [`Device::sparse_max_pool_backward`](crate::Device::sparse_max_pool_backward), with the same
/// arguments and errors.
pub fn sparse_max_pool_backward<T: Float>(
    grad_output: &ArrayRef2<T>,
    input: &SparseArray<T>,
    map: &SiteMap,
) -> Result<Array2<T>> {
    let channels = map.accept(input)?;
    check_grad_output(grad_output.shape(), map.output_sites().coords().nrows(), channels)?;
    check_output(input.features.nrows().max(grad_output.nrows()), channels)?;
    let winners = winners(input, map)?;
    let mut gradient: Array2<f64> = fallible::zeros(input.features.dim())?;
    for ((row, channel), winner) in winners.indexed_iter() {
        if let Some(winner) = *winner {
            gradient[[winner, channel]] += grad_output[[row, channel]].widen();
        }
    }
    fallible::map(&gradient, T::narrow)
}

/// The input row that each element of the output comes from.
fn winners<T: Float>(input: &SparseArray<T>, map: &SiteMap) -> Result<Array2<Option<usize>>> {
    let (rows, channels) = (map.output_sites().coords().nrows(), map.accept(input)?);
    check_output(rows, channels)?;
    let mut winners = fallible::array((rows, channels), |_| None)?;
    for (&from, &to) in map.pairs().flat_map(|(inputs, outputs)| inputs.iter().zip(outputs)) {
        interrupt::check()?;
        for (winner, values) in winners.row_mut(to).into_iter().zip(input.features.columns()) {
            let (value, best) = (values[from].widen(), winner.map(|best: usize| values[best].widen()));
            if best.is_none_or(|best| value > best || value.is_nan() && !best.is_nan()) {
                *winner = Some(from);
            }
        }
    }
    Ok(winners)
}
