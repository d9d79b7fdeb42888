//! Calls of the catalog as cases: those that a program makes, and the samples.

use half::f16;
use ndarray::{Array1, ArrayD};

use super::contents::Case;
use super::passes::{Passes, arrays_of, numbered, outputs_of};
use super::run::Target;
use super::value::Value;
use crate::error::Result;
use crate::op::{self, Call, Draw, Op, Opt, Role, Sample, Setting};

impl Case {
    /// The case of a call, which expects `outputs`. A backward pass gets zeros for inputs that it did not read.
    #[doc(hidden)]
    pub fn of_call(
        call: &Call,
        inputs: &[(&'static str, op::Value<'_>)],
        outputs: &[(&'static str, op::Value<'_>)],
    ) -> Result<Self> {
        let op = call.op;
        let (tensors, plain): (Vec<_>, Vec<_>) = call.settings().iter().partition(|(option, _)| option.is_tensor);
        let options: Vec<_> =
            plain.iter().map(|(option, setting)| format!("{:?}: {}", option.name, json(option, setting))).collect();
        let mut case = Self::new(op.name, &format!("{{{}}}", options.join(", ")));
        for (option, _) in tensors {
            case = case.with_input(option.name, &Array1::from(call.option::<Vec<i32>>(option.name)?));
        }
        let copy = |value: &op::Value<'_>| Ok(Value::of(&value.borrowed().downloaded()?));
        let is_held = |name| arrays_of(op).any(|input| input.name == name);
        for (name, value) in numbered(op, inputs.iter().filter(|(name, _)| is_held(*name)).map(|(n, v)| (*n, v))) {
            case = case.with_input(&name, copy(value)?);
        }
        let unread = call.shapes.iter().filter(|(name, _)| inputs.iter().all(|(read, _)| read != name));
        for (name, shape) in numbered(op, unread.cloned()) {
            case = case.with_input(&name, typed(ArrayD::zeros(shape), call.is_half));
        }
        let outputs = outputs.iter().map(|(name, value)| (*name, value));
        if call.is_backward {
            for (name, value) in numbered(op, outputs) {
                case = case.with_expected(&format!("grad_{name}"), copy(value)?);
            }
        } else {
            for (name, value) in outputs.filter(|(name, _)| outputs_of(op).any(|of| of == *name)) {
                case = case.with_expected(name, copy(value)?);
            }
        }
        Ok(case.with_room_for_rounding())
    }

    /// Adapters add in different orders, which moves a sum by a few roundings of its largest terms.
    fn with_room_for_rounding(self) -> Self {
        let answers = || self.expected().map(|(_, value)| value);
        let relative = if answers().any(|value| value.view::<f16>().is_some()) { 4e-3 } else { 1e-4 };
        let floats = answers().filter_map(Value::floats).flatten().filter(|value| value.is_finite());
        let largest = floats.fold(0.0, |largest: f32, value| largest.max(value.abs()));
        self.with_tolerance(relative * f64::from(largest), relative)
    }

    /// An op's samples in each type of features, with a gradient where they can take one. They expect nothing.
    #[doc(hidden)]
    pub fn samples(op: &'static Op) -> Result<Vec<Self>> {
        let (draw, mut cases) = (&mut Draw::default(), vec![]);
        let takes_halves = |name| {
            op.inputs
                .iter()
                .any(|input| input.name == name && (input.role.is_features() || input.role == Role::Elements))
        };
        for Sample { inputs, options } in (op.samples)(draw) {
            let mut call = Call::new(op, false);
            options.into_iter().try_for_each(|(name, setting)| call.give(call.option_named(name)?, setting))?;
            call.shapes = inputs.iter().map(|(name, value)| (*name, value.shape())).collect();
            let plain = Self::of_call(&call, &inputs, &[])?.with_tolerance(1e-5, 1e-5);
            let outputs = plain.prepare(Target::Cpu)?.outputs()?;
            let gradients = op.outputs.iter().filter_map(|output| output.gradient.zip(outputs.get(output.name)));
            let gradients: Vec<_> = gradients.map(|(name, output)| (name, draw.noise(output.shape()) / 8.0)).collect();
            let with_gradients = |case: &Self, is_half| {
                let add = |case: Self, (name, noise): &(&str, ArrayD<f32>)| {
                    case.with_input(name, typed(noise.clone(), is_half))
                };
                gradients.iter().fold(case.clone(), add)
            };
            let mut backward = call.backward();
            backward.shapes.extend(gradients.iter().map(|(name, noise)| (*name, noise.shape().to_vec())));
            let learns = (op.check)(&backward, None).is_ok();

            let mut halved = plain.clone().with_tolerance(1e-3, 1e-3);
            for (name, value) in numbered(op, inputs.iter().filter(|(name, _)| takes_halves(*name)).cloned()) {
                halved =
                    Value::of(&value).floats().map_or(halved.clone(), |all| halved.with_input(&name, typed(all, true)));
            }
            let forms = [(halved.tensors != plain.tensors).then_some((halved, true)), Some((plain, false))];
            let forms = forms.into_iter().rev().flatten();
            cases.extend(forms.map(|(case, is_half)| if learns { with_gradients(&case, is_half) } else { case }));
        }
        Ok(cases)
    }

    /// The forward call, and the inputs of both passes.
    #[doc(hidden)]
    pub fn call(&self) -> Result<(Call, op::Values<'_>)> {
        Passes::of(self).map(|passes| (passes.forward, passes.inputs))
    }

    /// The same call, which expects the reference's answers.
    #[doc(hidden)]
    pub fn with_reference_answers(self) -> Result<Self> {
        let reference = self.prepare(Target::Cpu)?.outputs()?;
        Ok(reference.0.into_iter().fold(self, |case, (name, value)| case.with_expected(&name, value)))
    }
}

fn json(option: &Opt, setting: &Setting) -> String {
    match setting {
        Setting::List(entries) if option.has_pairs => {
            let pairs: Vec<_> = entries.chunks(2).map(|pair| Setting::List(pair.into()).to_string()).collect();
            format!("[{}]", pairs.join(", "))
        }
        _ => setting.to_string(),
    }
}

fn typed(floats: ArrayD<f32>, is_half: bool) -> Value {
    if is_half { Value::from(&floats.mapv(f16::from_f32)) } else { Value::from(&floats) }
}
