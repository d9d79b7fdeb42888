//! Writing a captured call.

use std::collections::HashMap;
use std::path::PathBuf;

use anyops::case::Case;
use numpy::PyReadonlyArrayDyn;
use pyo3::prelude::*;

use crate::error::exception;
use crate::value::with_element;

#[pyfunction]
pub fn write_case(
    py: Python<'_>,
    path: PathBuf,
    op: &str,
    options: &str,
    arrays: HashMap<String, Bound<'_, PyAny>>,
    absolute: f64,
    relative: f64,
) -> PyResult<()> {
    let mut case = Case::new(op, options).with_tolerance(absolute, relative);
    for (name, array) in arrays {
        let dtype = array.getattr("dtype")?.to_string();
        case = with_element!(dtype.as_str(), T => {
            Ok(case.with_input(&name, &array.extract::<PyReadonlyArrayDyn<'_, T>>()?.as_array()))
        })?;
    }
    py.detach(|| case.write(path)).map_err(exception)
}
