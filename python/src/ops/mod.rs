//! Each op by its name, bound once for both a recording and the references.

mod arguments;
mod boxes;
mod correlation;
mod roi;
mod sparse;

use std::collections::HashMap;

use anyops::{Recording, f16};
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub use arguments::Options;

use crate::value::{Element, Value};

pub type Outputs = HashMap<String, Value>;

/// A type of features.
trait Float: anyops::Float + Element {}

impl Float for f32 {}
impl Float for f16 {}

/// The arguments of one op. Without a recording, its reference runs.
pub struct Step<'a, 'py> {
    pub recording: Option<&'a Mutex<Recording>>,
    pub inputs: HashMap<String, Value>,
    pub options: Options<'py>,
}

/// Calls the op of that name, on the step's recording or in `cpu`, without the GIL.
///
/// `$inputs` gives the arguments as tensors or as arrays.
macro_rules! call {
    ($step:expr, |$inputs:ident| $op:ident($($argument:expr),*) => $outputs:expr) => {{
        let (recording, values) = ($step.recording, &$step.inputs);
        $step.options.0.py().detach(|| match recording {
            Some(recording) => {
                let $inputs = $crate::ops::arguments::Tensors(values);
                recording.lock().$op($($argument),*).map($outputs).map_err($crate::error::exception)
            }
            None => {
                let $inputs = $crate::ops::arguments::Arrays(values);
                anyops::cpu::$op($($argument),*).map($outputs).map_err($crate::error::exception)
            }
        })
    }};
}

/// The outputs of an op, each with its name.
macro_rules! outputs {
    ($($name:literal: $value:expr),+) => {
        $crate::ops::Outputs::from([$(($name.to_owned(), $crate::value::Value::from($value))),+])
    };
}

use {call, outputs};

/// The outputs `list.0`, `list.1` and so on.
fn numbered(list: &str, values: Vec<impl Into<Value>>) -> Outputs {
    values.into_iter().enumerate().map(|(index, value)| (format!("{list}.{index}"), value.into())).collect()
}

pub fn run(op: &str, step: &Step<'_, '_>) -> PyResult<Outputs> {
    if step.inputs.values().any(|value| value.dtype() == Some(f16::NAME)) || step.options.is_set("half")? {
        run_on::<f16>(op, step)
    } else {
        run_on::<f32>(op, step)
    }
}

fn run_on<T: Float>(op: &str, step: &Step<'_, '_>) -> PyResult<Outputs> {
    match op {
        "roi_align" => roi::align::<T>(step),
        "roi_align_backward" => roi::align_backward::<T>(step),
        "multi_scale_roi_align" => roi::multi_scale::<T>(step),
        "multi_scale_roi_align_backward" => roi::multi_scale_backward::<T>(step),
        "roi_align_rotated" => roi::rotated::<T>(step),
        "roi_align_rotated_backward" => roi::rotated_backward::<T>(step),
        "roi_pool" => roi::pool::<T>(step),
        "roi_pool_backward" => roi::pool_backward::<T>(step),
        "crop_and_resize" => roi::crop::<T>(step),
        "crop_and_resize_backward" => roi::crop_backward::<T>(step),
        "nms" => boxes::nms(step),
        "nms_rotated" => boxes::nms_rotated(step),
        "soft_nms" => boxes::soft_nms(step),
        "box_iou" => boxes::iou(step),
        "box_iou_rotated" => boxes::iou_rotated(step),
        "voxelize" => sparse::voxelize(step),
        "indice_pairs" => sparse::indice_pairs(step),
        "site_map" => sparse::site_map(step),
        "sparse_conv" => sparse::conv::<T>(step),
        "sparse_conv_backward" => sparse::conv_backward::<T>(step),
        "sparse_max_pool" => sparse::max_pool::<T>(step),
        "sparse_max_pool_backward" => sparse::max_pool_backward::<T>(step),
        "sparse_to_dense" => sparse::to_dense::<T>(step),
        "sparse_to_dense_backward" => sparse::to_dense_backward::<T>(step),
        "dense_to_sparse" => sparse::from_dense::<T>(step),
        "correlation_lookup" => correlation::lookup::<T>(step),
        "correlation_lookup_backward" => correlation::lookup_backward::<T>(step),
        "correlation" => correlation::correlate::<T>(step),
        "correlation_backward" => correlation::correlate_backward::<T>(step),
        "correlation_pyramid" => correlation::pyramid::<T>(step),
        "pyramid_lookup" => correlation::pyramid_lookup::<T>(step),
        "pyramid_append" => correlation::pyramid_append::<T>(step),
        "pyramid_select" => correlation::pyramid_select::<T>(step),
        "pyramid_pair" => correlation::pyramid_pair::<T>(step),
        _ => Err(PyValueError::new_err(format!("there is no op {op:?}"))),
    }
}
