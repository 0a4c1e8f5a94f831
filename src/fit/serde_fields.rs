//! Serialises the fields of a fit that JSON or serde have no form for.

/// Numbers that may be infinite or NaN, which become the strings `inf`, `-inf` and `NaN`.
pub mod real {
    use serde::de::{DeserializeOwned, Error};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    pub enum Real {
        Finite(f64),
        NonFinite(String),
    }

    /// A number, or a container of numbers.
    pub trait Reals: Sized {
        type Encoded: Serialize + DeserializeOwned;
        fn encode(&self) -> Self::Encoded;
        fn decode(encoded: Self::Encoded) -> Option<Self>;
    }

    impl Reals for f64 {
        type Encoded = Real;
        fn encode(&self) -> Real {
            if self.is_finite() { Real::Finite(*self) } else { Real::NonFinite(self.to_string()) }
        }
        fn decode(encoded: Real) -> Option<f64> {
            match encoded {
                Real::Finite(value) => Some(value),
                Real::NonFinite(text) => text.parse().ok(),
            }
        }
    }

    impl<T: Reals> Reals for Option<T> {
        type Encoded = Option<T::Encoded>;
        fn encode(&self) -> Self::Encoded {
            self.as_ref().map(T::encode)
        }
        fn decode(encoded: Self::Encoded) -> Option<Self> {
            encoded.map_or(Some(None), |value| T::decode(value).map(Some))
        }
    }

    impl<T: Reals> Reals for Vec<T> {
        type Encoded = Vec<T::Encoded>;
        fn encode(&self) -> Self::Encoded {
            self.iter().map(T::encode).collect()
        }
        fn decode(encoded: Self::Encoded) -> Option<Self> {
            encoded.into_iter().map(T::decode).collect()
        }
    }

    pub fn serialize<T: Reals, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
        value.encode().serialize(serializer)
    }

    pub fn deserialize<'de, T: Reals, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        T::decode(Deserialize::deserialize(deserializer)?)
            .ok_or_else(|| Error::custom("expected a number"))
    }
}

/// A list from which the entries that this release does not know are dropped.
pub fn deserialize_known<'de, T: serde::de::DeserializeOwned, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let entries: Vec<serde_json::Value> = serde::Deserialize::deserialize(deserializer)?;
    Ok(entries.into_iter().filter_map(|entry| T::deserialize(entry).ok()).collect())
}

/// A shared list of names.
pub mod names {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(names: &[String], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(names)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Arc<[String]>, D::Error> {
        Vec::deserialize(deserializer).map(Arc::from)
    }
}
