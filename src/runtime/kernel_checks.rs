//! What each kernel's own test does: it needs no adapter, and covers back ends that this machine lacks.

use std::error::Error;

use naga::back::{PipelineConstants, glsl, hlsl, msl, pipeline_constants, spv};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{Module, ShaderStage};

use super::gpu::MatrixSide;
use super::kernel::{Kernel, PARAMS_BYTES, Params, Storage};

/// For each `override` number that the host sets, a small and a large value that the host gives it.
const SAMPLES: &[(&str, [u32; 2])] = &[
    ("AXES", [1, 4]),
    ("COLUMNS", [1, 7]),
    ("DEPTH", [16, 32]),
    ("PACKING", [0, 1]),
    ("ROWS", [1, 7]),
    ("ROWS_OF_CELLS", [1, 7]),
    ("SIDE", [1, 9]),
    ("TILE_CELLS", [1, 49]),
    ("TILE_COLUMNS", [16, 64]),
    ("TILE_ROWS", [64, 128]),
    ("WORKERS", [128, 256]),
];

type Translate = fn(&Module, &ModuleInfo) -> Result<usize, Box<dyn Error>>;

/// Each language, what it can express, and a translation that gives its length.
fn languages() -> [(&'static str, Capabilities, Translate); 4] {
    [
        ("SPIR-V", spv::supported_capabilities(), |module, info| {
            let options = spv::Options { lang_version: (1, 3), ..Default::default() };
            Ok(spv::write_vec(module, info, &options, None)?.len())
        }),
        ("MSL", msl::supported_capabilities(), |module, info| {
            let options = msl::Options { lang_version: (2, 3), ..Default::default() };
            Ok(msl::write_string(module, info, &options, &Default::default())?.0.len())
        }),
        ("HLSL", hlsl::supported_capabilities(), |module, info| {
            let (options, pipeline) = Default::default();
            let mut text = String::new();
            hlsl::Writer::new(&mut text, &options, &pipeline).write(module, info, None)?;
            Ok(text.len())
        }),
        // naga lists f16 for GLSL, but cannot write it, and wgpu does not offer it there.
        ("GLSL", glsl::supported_capabilities() - Capabilities::SHADER_FLOAT16, |module, info| {
            let options = glsl::Options { version: glsl::Version::Desktop(430), ..Default::default() };
            let pipeline = glsl::PipelineOptions {
                shader_stage: ShaderStage::Compute,
                entry_point: "main".into(),
                multiview: None,
            };
            let mut text = String::new();
            glsl::Writer::new(&mut text, module, info, &options, &pipeline, Default::default())?.write()?;
            Ok(text.len())
        }),
    ]
}

/// Validates each variant with only the features that it may use, compares the two `Params` layouts, and translates.
pub(crate) fn check_kernel<P: Params>(kernel: &Kernel<P>, family: &str) {
    let variants: &[_] = match family {
        "Float" => &[Storage::F32, Storage::F16, Storage::PackedF16].map(Some),
        "Matrices" => &[MatrixSide::Eight, MatrixSide::Sixteen].map(|side| Some(Storage::Matrices(side))),
        _ => &[None],
    };
    for &storage in variants {
        let source = kernel.source(storage);
        // `.ci/browser` puts them through Chromium's compiler.
        if let Some(folder) = std::env::var_os("ANYOPS_SHADER_FOLDER") {
            let name = format!("{}.{storage:?}.wgsl", kernel.name.replace("::", "."));
            std::fs::write(std::path::Path::new(&folder).join(name), &source).unwrap();
        }
        let module = naga::front::wgsl::parse_str(&source)
            .unwrap_or_else(|error| panic!("{storage:?}: {}", error.emit_to_string(&source)));
        let needs = match storage {
            Some(Storage::F16) => Capabilities::SHADER_FLOAT16,
            Some(Storage::Matrices(_)) => {
                Capabilities::SHADER_FLOAT16 | Capabilities::COOPERATIVE_MATRIX | Capabilities::SUBGROUP
            }
            _ => Capabilities::empty(),
        };
        let info = Validator::new(ValidationFlags::all(), needs)
            .validate(&module)
            .unwrap_or_else(|error| panic!("{storage:?}: {}", error.emit_to_string(&source)));
        check_params::<P>(&module);

        for constants in constants_of(&module) {
            let (module, info) = pipeline_constants::process_overrides(&module, &info, None, &constants)
                .unwrap_or_else(|error| panic!("{storage:?} with {constants:?}: {error:?}"));
            for (language, _, translate) in languages().into_iter().filter(|(_, has, _)| has.contains(needs)) {
                let length = translate(&module, &info);
                assert!(matches!(length, Ok(1..)), "{storage:?} with {constants:?} in {language}: {length:?}");
            }
        }
    }
}

fn check_params<P: Params>(module: &Module) {
    let mut types = module.types.iter().map(|(_, ty)| ty);
    let params = types.find(|ty| ty.name.as_deref() == Some("Params")).expect("a struct named Params");
    let naga::TypeInner::Struct { members, span } = &params.inner else { panic!("Params is not a struct") };
    let fields: Vec<_> = members.iter().map(|field| (field.name.as_deref().unwrap(), field.offset as usize)).collect();
    assert_eq!(fields, P::FIELDS);
    assert!(size_of::<P>() <= *span as usize && *span as usize <= PARAMS_BYTES);
}

/// Every combination of the switches, each with all numbers small and with all large.
fn constants_of(module: &Module) -> Vec<PipelineConstants> {
    let is_switch = |ty| module.types[ty].inner.scalar_kind() == Some(naga::ScalarKind::Bool);
    // The others are worked out from these.
    let is_set = |constant: &&naga::Override| {
        constant.init.is_none_or(|value| matches!(module.global_expressions[value], naga::Expression::Literal(_)))
    };
    let set = module.overrides.iter().map(|(_, constant)| constant).filter(is_set);
    let (switches, numbers): (Vec<_>, Vec<_>) = set.partition(|constant| is_switch(constant.ty));
    let name = |constant: &naga::Override| constant.name.clone().expect("WGSL names its overrides");
    let combination = |bits: usize| {
        let switched = (0..).zip(&switches).map(|(bit, switch)| (name(switch), (bits >> bit & 1) as f64));
        let sampled = numbers.iter().map(|number| {
            let (_, values) = SAMPLES
                .iter()
                .find(|(known, _)| *known == name(number))
                .unwrap_or_else(|| panic!("SAMPLES needs values for {}", name(number)));
            (name(number), values[bits >> switches.len()].into())
        });
        switched.chain(sampled).collect()
    };
    (0..1 << (switches.len() + usize::from(!numbers.is_empty()))).map(combination).collect()
}
