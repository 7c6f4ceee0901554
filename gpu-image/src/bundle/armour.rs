//! A bundle as text, for programs that keep their kernels in strings.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Bundle, Unit, codec};
use crate::Result;
use crate::error::error;

pub(crate) const HEADING: &str = "// A gpu-core bundle, in base64.";

impl Bundle {
    /// Like [`to_bytes`](Self::to_bytes), as ASCII text, which [`parse`](Self::parse) also takes.
    ///
    /// ```
    /// # use gpu_image::{Bundle, Source, Unit};
    /// let bundle = Bundle::new(vec![Unit::new(Some(Source::new("__global__ void k() {}")), Vec::new())]);
    /// assert_eq!(Bundle::parse(bundle.to_text().as_bytes())?, bundle);
    /// # Ok::<(), gpu_image::Error>(())
    /// ```
    pub fn to_text(&self) -> String {
        let mut text = format!("{HEADING}\n");
        for line in self.to_bytes().chunks(90) {
            STANDARD.encode_string(line, &mut text);
            text.push('\n');
        }
        text
    }
}

/// Decodes a bundle of either form. Text may have any line ends, and a C string's NUL.
pub(super) fn decode(bytes: &[u8]) -> Result<Vec<Unit>> {
    let Some(text) = bytes.strip_prefix(HEADING.as_bytes()) else {
        return codec::decode(bytes);
    };
    let mut digits = text.strip_suffix(&[0]).unwrap_or(text).to_vec();
    digits.retain(|byte| !byte.is_ascii_whitespace());
    let bytes = (STANDARD.decode(digits))
        .map_err(|cause| error!(InvalidImage, "its text is not base64: {cause}"))?;
    if !bytes.starts_with(codec::SIGNATURE) {
        return Err(error!(InvalidImage, "its text does not hold a bundle"));
    }
    codec::decode(&bytes)
}
