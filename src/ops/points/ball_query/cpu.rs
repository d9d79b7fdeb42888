use ndarray::{Array2, ArrayRef2};

use super::{BallOptions, check};
use crate::error::Result;
use crate::ops::finite_values;
use crate::ops::points::kd_tree::KdTree;
use crate::{fallible, interrupt};

/// The reference for [`Device::ball_query`](crate::Device::ball_query), with the same arguments and errors.
pub fn ball_query(
    points: &ArrayRef2<f32>,
    queries: &ArrayRef2<f32>,
    cells: Option<&ArrayRef2<i32>>,
    query_cells: Option<&ArrayRef2<i32>>,
    options: impl Into<BallOptions>,
) -> Result<Array2<i32>> {
    let options = options.into();
    let cell_shapes = [cells, query_cells].map(|cells| Some(cells?.shape()));
    let clouds = check([points.shape(), queries.shape()], cell_shapes, &options, None)?;
    let limit = options.radius * options.radius;
    let is_near = |distance: f32| distance < limit || options.inclusive && distance == limit;
    let is_in_reach = |row: usize, query: usize| {
        let Some(((cells, query_cells), reach)) = cells.zip(query_cells).zip(options.reach) else { return true };
        (0..3).all(|axis| cells[[row, axis]].abs_diff(query_cells[[query, axis]]) as usize <= reach[axis])
    };

    let mut indices = fallible::array((queries.nrows(), options.max_points), |_| -1)?;
    for [point_rows, query_rows] in clouds.iter() {
        let tree = KdTree::of_points(points, point_rows)?;
        for (query, centre) in query_rows.filter_map(|query| Some((query, finite_values(&queries.row(query))?))) {
            interrupt::check()?;
            let near = tree.rows_where(|bounds| is_near(bounds.square_distance(centre)));
            for (index, row) in indices.row_mut(query).into_iter().zip(near.filter(|&row| is_in_reach(row, query))) {
                *index = row as i32;
            }
        }
    }
    Ok(indices)
}
