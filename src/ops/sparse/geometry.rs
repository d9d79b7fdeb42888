//! The argument check, and the checked description of grid and kernel that it gives.

use std::ops::{Add, Div, Mul, Sub};

use super::options::{ConvKind, Duplicates, PairsOptions};
use crate::error::{Error, Result, invalid, output_within_limit, require, within_limit};

pub const MAX_AXES: usize = 4;
/// Coordinates are `i32`s. With every length below this, no sum of two overflows a `u32`.
const MAX_LENGTH: usize = i32::MAX as usize;
/// The kernels multiply two numbers below the stride in 32 bits.
const MAX_STRIDE: usize = 1 << 16;
const MAX_OFFSETS: usize = 1 << 20;
pub const MAX_VOXELS: usize = 1 << 24;

/// One spatial axis. A submanifold kernel is given the stride and padding of the regular one with the same links.
#[derive(Clone, Copy)]
pub struct Axis {
    pub size: usize,
    pub out_size: usize,
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
}

#[derive(Clone)]
pub struct Geometry {
    pub kind: ConvKind,
    pub duplicates: Duplicates,
    pub batch_size: usize,
    pub axes: Vec<Axis>,
    pub offsets: usize,
    pub max_sites: usize,
}

pub fn check(coords: &[usize], batch_size: usize, spatial_shape: &[usize], options: &PairsOptions) -> Result<Geometry> {
    let (kind, count) = (options.kind, spatial_shape.len());
    require!((1..=MAX_AXES).contains(&count), "spatial_shape must have 1 to {MAX_AXES} axes, but is {spatial_shape:?}");
    require!(
        coords.len() == 2 && coords[1] == 1 + count,
        "coords must have the shape [N, {}] (batch index, then the axes of spatial_shape), but have {coords:?}",
        1 + count
    );
    within_limit("the number of rows in coords", coords[0], MAX_VOXELS)?;
    within_limit("batch_size", batch_size, MAX_LENGTH)?;

    let per_axis = |name: &str, given: Option<&[usize]>, least: usize, most: usize| {
        let values = given.map_or_else(|| vec![least; count], <[_]>::to_vec);
        require!(values.len() == count, "{name} must have {count} entries, like spatial_shape, but is {values:?}");
        require!(values.iter().all(|&value| value >= least), "{name} must be at least {least}, but is {values:?}");
        values.iter().try_for_each(|&value| within_limit(format_args!("an entry of {name}"), value, most))?;
        Ok(values)
    };
    let is_strided = kind != ConvKind::Submanifold;
    let sizes = per_axis("spatial_shape", Some(spatial_shape), 1, MAX_LENGTH)?;
    let kernel = per_axis("kernel_size", Some(&options.kernel_size), 1, MAX_OFFSETS)?;
    let dilation = per_axis("dilation", options.dilation.as_deref(), 1, MAX_LENGTH)?;
    let stride = per_axis("stride", options.stride.as_deref().filter(|_| is_strided), 1, MAX_STRIDE)?;
    let padding = per_axis("padding", options.padding.as_deref().filter(|_| is_strided), 0, MAX_LENGTH)?;
    let output_padding = options.output_padding.as_deref().filter(|_| kind == ConvKind::Transposed);
    let output_padding = per_axis("output_padding", output_padding, 0, MAX_LENGTH)?;
    require!(
        is_strided || kernel.iter().all(|size| size % 2 == 1),
        "kernel_size must be odd for a submanifold convolution, but is {kernel:?}"
    );
    let offsets = kernel.iter().fold(1, |product: usize, &size| product.saturating_mul(size));
    within_limit("the product of kernel_size", offsets, MAX_OFFSETS)?;
    output_within_limit("coords and kernel_size", &[2, offsets, coords[0]])?;

    let axis = |at: usize| {
        let [n, k, s, p, d, extra] =
            [&sizes, &kernel, &stride, &padding, &dilation, &output_padding].map(|list| list[at] as i64);
        let within_length =
            |what, length| within_limit(what, usize::try_from(length).unwrap_or(usize::MAX), MAX_LENGTH);
        within_length("dilation times kernel_size", d * (k - 1))?;
        if kind == ConvKind::Transposed {
            within_length("spatial_shape times stride", (n - 1) * s)?;
        }
        let out_size = output_side(kind, [n, k, s, p, d, extra]);
        require!(
            out_size >= 1,
            "spatial_shape {sizes:?} leaves no output: with kernel_size {k}, stride {s}, padding {p} and dilation {d}, \
             axis {at} would have the size {out_size}"
        );
        within_length("the output size from spatial_shape and padding", out_size)?;
        Ok(Axis {
            size: sizes[at],
            out_size: out_size as usize,
            kernel: kernel[at],
            stride: stride[at],
            padding: if is_strided { padding[at] } else { kernel[at] / 2 * dilation[at] },
            dilation: dilation[at],
        })
    };
    let axes = (0..count).map(axis).collect::<Result<_>>()?;
    let max_sites = options.max_sites.filter(|_| is_strided).unwrap_or(usize::MAX);
    require!(max_sites > 0, "max_sites must be at least 1, but is 0");
    let max_sites = max_sites.min(MAX_LENGTH / (1 + count));
    Ok(Geometry { kind, duplicates: options.duplicates, batch_size, axes, offsets, max_sites })
}

/// The length of an axis of the output's grid. It is generic, so that Python can be given the formula.
pub fn output_side<N>(kind: ConvKind, [size, kernel, stride, padding, dilation, output_padding]: [N; 6]) -> N
where
    N: Clone + From<i64> + Add<Output = N> + Sub<Output = N> + Mul<Output = N> + Div<Output = N>,
{
    let (one, paddings) = (|| N::from(1), N::from(2) * padding);
    match kind {
        ConvKind::Submanifold => size,
        ConvKind::Regular => (size + paddings - dilation * (kernel - one()) - one() + stride.clone()) / stride,
        ConvKind::Transposed => (size - one()) * stride - paddings + kernel + output_padding,
    }
}

impl Geometry {
    /// The cells of all output grids, or as many as a `usize` counts.
    pub fn out_cells(&self) -> usize {
        self.axes.iter().fold(self.batch_size, |cells, axis| cells.saturating_mul(axis.out_size))
    }

    pub fn out_shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.out_size).collect()
    }

    pub fn outside_grid(&self, row: usize, voxel: &[i32]) -> Error {
        let shape: Vec<_> = self.axes.iter().map(|axis| axis.size).collect();
        invalid!(
            "coords: a voxel must lie within batch_size {} and spatial_shape {shape:?}, but row {row} is {voxel:?}",
            self.batch_size
        )
    }
}

pub fn duplicate_voxel(row: usize, voxel: &[i32]) -> Error {
    invalid!(
        "coords: row {row} is a duplicate of the voxel {voxel:?} in an earlier row; merge them, or set duplicates \
         to first"
    )
}
