//! The envelope of a saved fit: its format name, version, required features and checksum.

use flate2::Crc;
use serde_json::{Map, Value};

use crate::error::SavedFitFault;

const FORMAT: &str = "mlec-fit";
/// Increases only when the meaning of an existing key changes. A new kind of model adds keys and an
/// entry in `requires`.
const VERSION: u64 = 1;
/// The entries of `requires` that this reader implements.
const SUPPORTED_FEATURES: &[&str] =
    &["factored_covariance", "levels", "random_effects", "series", "term_constants"];

/// Adds the envelope's keys to the object `document`.
pub(super) fn seal(mut document: Value, features: Vec<&str>) -> Value {
    document["format"] = FORMAT.into();
    document["version"] = VERSION.into();
    document["requires"] = features.into();
    document["checksum"] = compute_checksum(&document).into();
    document
}

/// Parses `bytes` and verifies the envelope.
pub(super) fn unseal(bytes: &[u8]) -> Result<Value, SavedFitFault> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(SavedFitFault::NotASavedFit);
    }
    let mut document: Map<String, Value> =
        serde_json::from_slice(json).map_err(SavedFitFault::damaged)?;
    if document.get("format").is_none_or(|format| format != FORMAT) {
        return Err(SavedFitFault::NotASavedFit);
    }
    match document.get("version").and_then(Value::as_u64) {
        Some(1..=VERSION) => {}
        Some(version @ 1..) => {
            return Err(SavedFitFault::LaterVersion { version, supported: VERSION });
        }
        _ => return Err(SavedFitFault::damaged("`version` is not a positive integer")),
    }
    let features = document.get("requires").and_then(Value::as_array).into_iter().flatten();
    if let Some(feature) =
        features.filter_map(Value::as_str).find(|name| !SUPPORTED_FEATURES.contains(name))
    {
        return Err(SavedFitFault::UnsupportedFeature { feature: feature.to_owned() });
    }
    let checksum = document.remove("checksum");
    let document = Value::Object(document);
    if checksum.is_none_or(|checksum| checksum != compute_checksum(&document)) {
        return Err(SavedFitFault::damaged("its content does not match its `checksum`"));
    }
    Ok(document)
}

/// The CRC-32 of the values rather than of their text, so that reformatting does not change it.
fn compute_checksum(document: &Value) -> u32 {
    fn update(crc: &mut Crc, value: &Value) {
        match value {
            Value::Null => crc.update(b"n"),
            Value::Bool(flag) => crc.update(if *flag { b"t" } else { b"f" }),
            // Adding 0 maps -0 to 0, as some JSON tools do.
            Value::Number(number) => {
                crc.update(&(number.as_f64().unwrap_or_default() + 0.0).to_le_bytes())
            }
            Value::String(text) => crc.update(text.as_bytes()),
            Value::Array(items) => items.iter().for_each(|item| update(crc, item)),
            Value::Object(entries) => {
                let mut entries: Vec<_> = entries.iter().collect();
                entries.sort_by_key(|(key, _)| *key);
                for (key, item) in entries {
                    crc.update(key.as_bytes());
                    update(crc, item);
                }
            }
        }
        crc.update(&[0]);
    }
    let mut crc = Crc::new();
    update(&mut crc, document);
    crc.sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn build_document() -> Value {
        seal(json!({ "values": [1.0, "a", null] }), Vec::new())
    }

    #[test]
    fn reformatting_keeps_the_checksum() {
        let pretty =
            format!("\u{feff}{:#}", build_document()).replace("1.0", "1").replace('\n', "\r\n");
        assert_eq!(unseal(pretty.as_bytes()).unwrap()["values"][1], "a");
    }

    #[test]
    fn each_fault_is_reported_as_its_kind() {
        let edit = |key: &str, value: Value| {
            let mut document = build_document();
            document[key] = value;
            unseal(document.to_string().as_bytes()).unwrap_err()
        };
        assert!(matches!(edit("values", json!([2.0, "a", null])), SavedFitFault::Damaged { .. }));
        assert!(matches!(edit("version", json!(0)), SavedFitFault::Damaged { .. }));
        assert!(matches!(
            edit("version", json!(2)),
            SavedFitFault::LaterVersion { version: 2, .. }
        ));
        assert!(matches!(
            edit("requires", json!(["unknown_feature"])),
            SavedFitFault::UnsupportedFeature { .. }
        ));
        assert!(matches!(edit("format", json!("other")), SavedFitFault::NotASavedFit));
    }
}
