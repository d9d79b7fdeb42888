//! A case as calls of the catalog: its forward pass and, with a gradient among its inputs, its backward pass.

use std::collections::HashMap;

use half::f16;
use serde_json::Value as Json;

use super::contents::{Case, EXPECTED};
use super::value::Value;
use crate::catalog::OPS;
use crate::error::{Result, invalid, require};
use crate::op::{self, Call, Data, Input, Like, Memo, Op, Opt, Role, Run, Scalar, Setting, Values};
use crate::runtime::{Device, Recording};

pub struct Passes<'a> {
    /// It wants what a timed run does.
    pub forward: Call,
    /// Those of both passes.
    pub inputs: Values<'a>,
    has_backward: bool,
}

impl<'a> Passes<'a> {
    pub fn of(case: &'a Case) -> Result<Self> {
        let names = || OPS.iter().map(|op| op.name).collect::<Vec<_>>().join(", ");
        let op = *OPS
            .iter()
            .find(|op| op.name == case.op())
            .ok_or_else(|| invalid!("there is no op {:?}; the ops are {}", case.op(), names()))?;
        // Unknown names come first: a misspelt one explains a missing one.
        let mut forward = with_options(op, case)?;
        let given = arrays_of(op).flat_map(|input| entries(case, input).map(move |(name, value)| (input, name, value)));
        let given: Vec<_> = given.collect();
        refuse_unknown_inputs(op, case, |name| given.iter().any(|(_, known, _)| known == name))?;

        let is_gradient = |name| op.outputs.iter().any(|output| output.gradient == Some(name));
        let first_features = given.iter().find(|(input, ..)| input.role.is_features() && !is_gradient(input.name));
        forward.is_half = first_features.is_some_and(|(.., value)| value.view::<f16>().is_some());
        let convert = |(input, name, value): &(Input, String, &'a Value)| {
            Ok((input.name, converted(name, value, input.role, forward.is_half)?))
        };
        let inputs = given.iter().map(convert).collect::<Result<Values<'a>>>()?;
        forward.shapes = shapes_of(inputs.iter().filter(|(name, _)| !is_gradient(name)));
        forward.check_is_whole()?;
        let is_expected = |name: &&str| case.expected().any(|(expected, _)| expected == *name);
        forward.wanted.extend(outputs_of(op).filter(is_expected));
        Ok(Self { forward, has_backward: inputs.iter().any(|(name, _)| is_gradient(name)), inputs })
    }

    pub fn uploaded(self, device: &Device, channels_last: bool) -> Result<Self> {
        let are_maps = |name| self.forward.op.inputs.iter().any(|input| input.name == name && input.role == Role::Maps);
        let upload =
            |(name, value): &(_, op::Value<'_>)| Ok((*name, value.uploaded(device, channels_last && are_maps(*name))?));
        Ok(Self { inputs: self.inputs.iter().map(upload).collect::<Result<_>>()?, ..self })
    }

    /// Gives the outputs under their names in a case.
    pub fn run(
        &self,
        mut recording: Option<&mut Recording>,
        is_timed: bool,
    ) -> Result<Vec<(String, op::Value<'static>)>> {
        let op = self.forward.op;
        let mut inputs: Values<'_> = self.inputs.iter().map(|(name, value)| (*name, value.borrowed())).collect();
        let memos = op.inputs.iter().filter(|input| input.role == Role::Memo);
        inputs.extend(memos.map(|input| (input.name, op::Value::state(Memo::default()))));
        let mut pass = |call: &Call, inputs: &[(&'static str, op::Value<'_>)]| {
            Run { call, inputs, recording: recording.as_deref_mut(), finish: None, steps: &mut vec![] }.outputs()
        };
        let untimed = (!is_timed).then(|| {
            let mut call = self.forward.clone();
            call.wanted = outputs_of(op).collect();
            call
        });
        let outputs = pass(untimed.as_ref().unwrap_or(&self.forward), &inputs)?;
        let mut gradients = vec![];
        if self.has_backward {
            let is_saved = |name| op.outputs.iter().any(|output| output.name == name && output.is_saved);
            let saved = outputs.iter().filter(|(name, _)| is_saved(*name));
            inputs.extend(saved.map(|(name, value)| (*name, value.borrowed())));
            let mut backward = self.forward.backward();
            backward.shapes = shapes_of(inputs.iter());
            backward.check(None)?;
            gradients = pass(&backward, &inputs)?;
        }
        drop(inputs);
        let outputs = outputs.into_iter().map(|(name, value)| (name.to_owned(), value));
        Ok(outputs.chain(numbered(op, gradients).map(|(name, value)| (format!("grad_{name}"), value))).collect())
    }
}

/// Gives each entry of a list its number.
pub fn numbered<T>(op: &Op, inputs: impl IntoIterator<Item = (&'static str, T)>) -> impl Iterator<Item = (String, T)> {
    let mut counts: HashMap<_, _> =
        op.inputs.iter().filter(|input| input.is_list).map(|list| (list.name, 0..)).collect();
    inputs.into_iter().map(move |(name, value)| match counts.get_mut(name).and_then(Iterator::next) {
        Some(number) => (format!("{name}.{number}"), value),
        None => (name.into(), value),
    })
}

fn shapes_of<'v, 'a: 'v>(
    values: impl Iterator<Item = &'v (&'static str, op::Value<'a>)>,
) -> Vec<(&'static str, Vec<usize>)> {
    values.map(|(name, value)| (*name, value.shape())).collect()
}

/// The inputs that a case may hold.
pub fn arrays_of(op: &Op) -> impl Iterator<Item = Input> {
    let is_output = |input: &Input| op.outputs.iter().any(|output| output.is_saved && output.name == input.name);
    op.inputs_of(true).filter(move |input| input.role != Role::Memo && !is_output(input))
}

/// The outputs that a case may expect, but for gradients.
pub fn outputs_of(op: &Op) -> impl Iterator<Item = &'static str> {
    op.outputs.iter().filter(|output| output.like != Like::Memo).map(|output| output.name)
}

/// The case's array for an input, or a list's arrays up to the first gap.
fn entries(case: &Case, input: Input) -> impl Iterator<Item = (String, &Value)> {
    let name = move |number| if input.is_list { format!("{}.{number}", input.name) } else { input.name.into() };
    let names = (0..if input.is_list { usize::MAX } else { 1 }).map(name);
    names.map_while(|name| case.input(&name).map(|value| (name, value)))
}

fn refuse_unknown_inputs(op: &Op, case: &Case, is_given: impl Fn(&str) -> bool) -> Result<()> {
    let options = op.options.iter().filter(|option| option.is_tensor).map(|option| option.name);
    let is_known = |name: &str| name.starts_with(EXPECTED) || is_given(name) || options.clone().any(|of| of == name);
    let Some(name) = case.tensors.keys().find(|name| !is_known(name)) else { return Ok(()) };
    let spell =
        |input: Input| if input.is_list { format!("{0}.0, {0}.1 and so on", input.name) } else { input.name.into() };
    let known: Vec<_> = arrays_of(op).map(spell).chain(options.map(String::from)).collect();
    Err(invalid!("{} has no input {name:?}; its inputs are {}", op.name, known.join(", ")))
}

fn with_options(op: &'static Op, case: &Case) -> Result<Call> {
    let (mut call, text) = (Call::new(op, false), case.options());
    let options: serde_json::Map<_, _> = serde_json::from_str(text)
        .map_err(|error| invalid!("options must be a JSON object, but are {text}: {error}"))?;
    for (name, json) in &options {
        let option = call.option_named(name)?;
        let setting = match json {
            Json::Null => continue,
            _ if option.has_pairs => pairs(option, json)?,
            Json::Array(list) => Setting::List(list.iter().map(|json| scalar(option, json)).collect::<Result<_>>()?),
            _ => Setting::One(scalar(option, json)?),
        };
        call.give(option, setting)?;
    }
    for option in op.options.iter().filter(|option| option.is_tensor) {
        let Some(value) = case.input(option.name) else { continue };
        require!(value.shape().len() == 1, "{} must have one axis, but has the shape {:?}", option.name, value.shape());
        let numbers = integers(option.name, value)?;
        let numbers = numbers.view().expect("a case's arrays are on the host");
        call.give(option, Setting::indices(option.name, numbers.iter().map(|&number| number.into()))?)?;
    }
    Ok(call)
}

fn pairs(option: &Opt, json: &Json) -> Result<Setting> {
    let refuse = || invalid!("the option {} must be a list of pairs, but is {json}", option.name);
    let mut entries = vec![];
    for pair in json.as_array().ok_or_else(refuse)? {
        let Some([first, second]) = pair.as_array().map(Vec::as_slice) else { return Err(refuse()) };
        entries.extend([scalar(option, first)?, scalar(option, second)?]);
    }
    Ok(Setting::List(entries))
}

fn scalar(option: &Opt, json: &Json) -> Result<Scalar> {
    let number =
        json.as_number().and_then(|number| number.as_i128().map(Scalar::Int).or(number.as_f64().map(Scalar::Float)));
    match json {
        Json::String(text) => option.word(text),
        _ => number.or(json.as_bool().map(Scalar::Flag)).ok_or_else(|| option.refuse(json)),
    }
}

fn converted<'a>(name: &str, value: &'a Value, role: Role, is_half: bool) -> Result<op::Value<'a>> {
    let (floats, halves) = (value.view::<f32>(), value.view::<f16>());
    let wrong_type = |wanted| invalid!("{name} must be {wanted}, but is {value:?}");
    Ok(match (role, floats, halves) {
        (Role::Labels, ..) => integers(name, value).or_else(|error| renumbered(value).ok_or(error))?.into(),
        (Role::Integers, ..) | (Role::Elements, None, None) => integers(name, value)?.into(),
        (Role::Elements, _, Some(halves)) => Data::Borrowed(halves).into(),
        (Role::WideFeatures, _, Some(halves)) => halves.mapv(f32::from).into(),
        (_, _, halves) if role.is_features() && is_half => {
            Data::Borrowed(halves.ok_or_else(|| wrong_type("F16"))?).into()
        }
        (_, floats, _) => Data::Borrowed(floats.ok_or_else(|| wrong_type("F32"))?).into(),
    })
}

/// An input that the file may hold as I32 or, as PyTorch saves indices, as I64.
fn integers<'a>(name: &str, value: &'a Value) -> Result<Data<'a, i32>> {
    let Some(wide) = value.view_i64() else {
        return value.view().map(Data::Borrowed).ok_or_else(|| invalid!("{name} must be I32 or I64, but is {value:?}"));
    };
    if let Some(number) = wide.iter().find(|&&number| i32::try_from(number).is_err()) {
        return Err(invalid!("{name} must hold numbers that fit 32 bits, but has {number}"));
    }
    Ok(Data::Owned(wide.mapv(|number| number as i32)))
}

/// Labels are only compared for equality, so those that need 64 bits can be numbered afresh.
fn renumbered(labels: &Value) -> Option<Data<'static, i32>> {
    let labels = labels.view_i64()?;
    let numbers: HashMap<i64, i32> = labels.iter().copied().zip(0..).collect();
    Some(Data::Owned(labels.map(|label| numbers[label])))
}
