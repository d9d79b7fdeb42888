use ndarray::ArrayRef2;

use super::{NearestOptions, NearestOutput, check};
use crate::error::Result;
use crate::ops::finite_values;
use crate::ops::points::kd_tree::KdTree;
use crate::{fallible, interrupt};

/// The reference for [`Device::nearest_neighbours`](crate::Device::nearest_neighbours), with the same arguments and
/// errors.
pub fn nearest_neighbours(
    points: &ArrayRef2<f32>,
    queries: &ArrayRef2<f32>,
    options: impl Into<NearestOptions>,
) -> Result<NearestOutput> {
    let options = options.into();
    let clouds = check([points.shape(), queries.shape()], &options, None)?;
    let shape = (queries.nrows(), options.k);
    let (mut indices, mut square_distances) =
        (fallible::array(shape, |_| -1)?, fallible::array(shape, |_| f32::INFINITY)?);
    for [point_rows, query_rows] in clouds.iter() {
        let tree = KdTree::of_points(points, point_rows)?;
        for (query, centre) in query_rows.filter_map(|query| Some((query, finite_values(&queries.row(query))?))) {
            interrupt::check()?;
            // The bits of distances order as they do.
            let nearest = tree.ascending(|bounds| Some(bounds.square_distance(centre).to_bits()));
            for (place, (distance, row)) in nearest.take(options.k).enumerate() {
                (indices[[query, place]], square_distances[[query, place]]) = (row as i32, f32::from_bits(distance));
            }
        }
    }
    Ok(NearestOutput { indices, square_distances })
}
