//! Reading a picture, for the examples.

use std::path::Path;

use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult};

/// The picture as a viewer shows it: turned as its EXIF data says.
pub fn open(path: &Path) -> Result<DynamicImage, String> {
    let read = || -> ImageResult<_> {
        let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
        // `into_decoder` leaves out the limit on memory that `decode` keeps.
        image::Limits::default().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        let mut picture = DynamicImage::from_decoder(decoder)?;
        picture.apply_orientation(orientation);
        Ok(picture)
    };
    read().map_err(|error| format!("cannot read {}: {error}", path.display()))
}

#[test]
fn a_photo_is_turned_as_its_exif_data_says() {
    use image::ImageEncoder;
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut encoder = image::codecs::jpeg::JpegEncoder::new(file.as_file());
    // One tag: orientation 6, a quarter turn clockwise.
    encoder.set_exif_metadata(b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0".to_vec()).unwrap();
    let white_on_the_left = image::GrayImage::from_fn(16, 8, |x, _| [if x < 8 { 255 } else { 0 }].into());
    white_on_the_left.write_with_encoder(encoder).unwrap();
    let shown = open(file.path()).unwrap().into_luma8();
    assert_eq!((shown.dimensions(), shown[(4, 2)][0] > 200, shown[(4, 13)][0] > 200), ((8, 16), true, false));
}
