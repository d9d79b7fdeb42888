use anyops::ndarray::{Ix4, Ix5};
use anyops::{CorrelationMethod, CorrelationOptions, CorrelationPyramid, Recording};
use pyo3::PyResult;
use pyo3::exceptions::PyValueError;

use super::arguments::held;
use super::{Float, Options, Outputs, Step, call, numbered, outputs};
use crate::error::exception;
use crate::value::Value;

pub fn lookup<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let radius: usize = step.options.get("radius")?;
    call!(step, |inputs| correlation_lookup(&inputs.list::<T, Ix5>("volume")?, &inputs.get::<f32, Ix4>("coords")?, radius)
        => |output| outputs!["output": output])
}

pub fn lookup_backward<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let (radius, shapes): (usize, Vec<[usize; 5]>) = (step.options.get("radius")?, step.options.get("shapes")?);
    let planes: Vec<_> = shapes.into_iter().map(|[.., height, width]| [height, width]).collect();
    call!(step, |inputs| correlation_lookup_backward(
        &inputs.get::<T, Ix4>("grad_output")?, &planes, &inputs.get::<f32, Ix4>("coords")?, radius
    ) => |gradients| numbered("grad_volume", gradients))
}

pub fn correlate<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let options = options(&step.options)?;
    call!(step, |inputs| correlation(
        &inputs.get::<T, Ix4>("fmap1")?, &inputs.get::<T, Ix4>("fmap2")?, &inputs.get::<f32, Ix4>("coords")?, options
    ) => |output| outputs!["output": output])
}

pub fn correlate_backward<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let options = options(&step.options)?;
    call!(step, |inputs| correlation_backward(
        &inputs.get::<T, Ix4>("grad_output")?,
        &inputs.get::<T, Ix4>("fmap1")?,
        &inputs.get::<T, Ix4>("fmap2")?,
        &inputs.get::<f32, Ix4>("coords")?,
        options
    ) => |found| outputs!["grad_fmap1": found.fmap1, "grad_fmap2": found.fmap2])
}

fn options(given: &Options<'_>) -> PyResult<CorrelationOptions> {
    use CorrelationMethod::{Auto, OnDemand, Volume};
    let method = given.choice("method", &[("auto", Auto), ("volume", Volume), ("on_demand", OnDemand)])?;
    let options = CorrelationOptions::new(given.get("radius")?, given.get("levels")?).method(method);
    let options = given.set(options, "scale", CorrelationOptions::scale)?;
    match [given.get::<Option<Vec<usize>>>("ii")?, given.get("jj")?] {
        [None, None] => Ok(options),
        [Some(ii), Some(jj)] => Ok(options.frames(ii, jj)),
        _ => Err(PyValueError::new_err("ii and jj must be given together")),
    }
}

pub fn pyramid<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let (fmap1, fmap2) = (held(&step.inputs, "fmap1")?, held(&step.inputs, "fmap2")?);
    let options = options(&step.options)?;
    record(step, |recording| recording.correlation_pyramid::<T>(fmap1, fmap2, options).map(Value::opaque))
}

pub fn pyramid_lookup<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let (pyramid, coords) = (given_pyramid::<T>(step)?, held(&step.inputs, "coords")?);
    record(step, |recording| recording.pyramid_lookup(pyramid, coords).map(Value::from))
}

pub fn pyramid_append<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let (pyramid, other) = (given_pyramid::<T>(step)?, held(&step.inputs, "other")?);
    record(step, |recording| recording.pyramid_append(pyramid, other).map(Value::opaque))
}

pub fn pyramid_select<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let (pyramid, edges) = (given_pyramid::<T>(step)?, step.options.get::<Vec<_>>("edges")?);
    record(step, |recording| recording.pyramid_select(pyramid, &edges).map(Value::opaque))
}

pub fn pyramid_pair<T: Float>(step: &Step<'_, '_>) -> PyResult<Outputs> {
    let (ii, jj): (Vec<_>, Vec<_>) = (step.options.get("ii")?, step.options.get("jj")?);
    let pyramid = given_pyramid::<T>(step)?;
    record(step, |recording| recording.pyramid_pair(pyramid, &ii, &jj).map(Value::opaque))
}

fn given_pyramid<'a, T: Float>(step: &'a Step<'_, '_>) -> PyResult<&'a CorrelationPyramid<T>> {
    held(&step.inputs, "pyramid")
}

/// Records an op of pyramids, which have no reference.
fn record(
    step: &Step<'_, '_>,
    op: impl FnOnce(&mut Recording) -> Result<Value, anyops::Error> + Send,
) -> PyResult<Outputs> {
    let recording = step.recording.ok_or_else(|| PyValueError::new_err("a pyramid needs an adapter"))?;
    Ok(outputs!["output": step.options.0.py().detach(|| op(&mut recording.lock())).map_err(exception)?])
}
