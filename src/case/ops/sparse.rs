use ndarray::Ix2;

use crate::case::Case;
use crate::case::arguments::{Arguments, Signature};
use crate::case::run::{Call, Named, Output, Target, named};
use crate::error::{Result, invalid};
use crate::{ConvKind, Duplicates, PairsOptions, PairsOutput, cpu};

pub fn indice_pairs<'a>(case: &'a Case, target: Target<'_>) -> Result<Call<'a>> {
    fn outputs(found: PairsOutput<impl Output, impl Output, impl Output>) -> Vec<Named> {
        vec![
            named("out_coords", found.out_coords),
            named("pair_counts", found.pair_counts),
            named("pairs", found.pairs),
        ]
    }

    let options = &[
        "batch_size",
        "spatial_shape",
        "kernel_size",
        "stride",
        "padding",
        "dilation",
        "output_padding",
        "kind",
        "duplicates",
    ];
    let args = Arguments::new(case, &Signature { inputs: &["coords"], options })?;
    let kinds =
        [("submanifold", ConvKind::Submanifold), ("regular", ConvKind::Regular), ("transposed", ConvKind::Transposed)];
    let kind = args.choice("kind", &kinds)?.ok_or_else(|| invalid!("indice_pairs needs the option kind"))?;
    let duplicates = args.choice("duplicates", &[("error", Duplicates::Error), ("first", Duplicates::First)])?;
    let options =
        PairsOptions::new(kind, args.required::<Vec<_>>("kernel_size")?).duplicates(duplicates.unwrap_or_default());
    let options = args.set::<_, Vec<_>>(options, "stride", PairsOptions::stride)?;
    let options = args.set::<_, Vec<_>>(options, "padding", PairsOptions::padding)?;
    let options = args.set::<_, Vec<_>>(options, "dilation", PairsOptions::dilation)?;
    let options = args.set::<_, Vec<_>>(options, "output_padding", PairsOptions::output_padding)?;
    let (batch_size, shape): (usize, Vec<usize>) = (args.required("batch_size")?, args.required("spatial_shape")?);

    let coords = args.integers::<Ix2>("coords")?;
    let Some(device) = target.device() else {
        return Call::on_cpu(move |_| cpu::indice_pairs(&coords, batch_size, &shape, options.clone()).map(outputs));
    };
    let coords = device.upload(&coords)?;
    Call::on(device, move |recording, _| {
        recording.indice_pairs(&coords, batch_size, &shape, options.clone()).map(outputs)
    })
}
