//! A node's settings: its config file, with the environment on top.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_aux::serde_introspection::serde_introspect;
use serde_json::{Map, Value};
use stoplog_config::{document, text};

/// The keys whose values are not text.
const TYPED_KEYS: [&str; 4] = ["slots", "max_concurrent_backfills", "snapshot_every", "insecure"];

pub struct Settings {
    pub keys: Map<String, Value>,
    /// Where they came from, for messages.
    origin: String,
}

pub fn keys_of<T: DeserializeOwned>() -> &'static [&'static str] {
    serde_introspect::<T>()
}

impl Settings {
    /// `STOPLOG_<KEY>` sets each of `known`, and two underscores reach into a table: `STOPLOG_TLS__CERT`.
    pub fn load(
        file: Option<&Path>,
        known: &[&str],
        environment: impl Iterator<Item = (String, String)>,
    ) -> Result<Self> {
        let (mut settings, mut origin) = (Value::Object(Map::new()), Vec::new());
        if let Some(file) = file {
            let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            settings = text::decode(&bytes)
                .and_then(|text| document::parse(&text))
                .map_err(|problem| anyhow!("{}: {problem}", file.display()))?;
            origin.push(file.display().to_string());
        }
        for (variable, value) in environment.filter(|(_, value)| !value.is_empty()) {
            let Some(key) = variable.strip_prefix("STOPLOG_").map(str::to_lowercase) else { continue };
            if known.contains(&key.split("__").next().unwrap_or_default()) {
                set(&mut settings, &key, &value).with_context(|| variable.clone())?;
                origin.push(variable);
            }
        }
        let Value::Object(keys) = settings else { unreachable!("a document is a table") };
        Ok(Self {
            keys,
            origin: if origin.is_empty() { "the settings (no --config was given)".into() } else { origin.join(", ") },
        })
    }

    /// Reads all the settings but those named in `except`.
    pub fn read<T: DeserializeOwned>(&self, except: &[&str], validate: impl Fn(&T) -> Result<(), String>) -> Result<T> {
        let keys = self.keys.clone().into_iter().filter(|(key, _)| !except.contains(&key.as_str())).collect();
        let read = document::read(Value::Object(keys)).and_then(|config| validate(&config).map(|()| config));
        read.map_err(|problem| anyhow!("{}: {problem}", self.origin))
    }
}

fn set(settings: &mut Value, key: &str, text: &str) -> Result<()> {
    let value = if TYPED_KEYS.contains(&key) {
        serde_json::from_str(&text.to_lowercase()).context("it is not a number, `true` or `false`")?
    } else if text.starts_with(['[', '{']) && key != "listen" && key != "advertise" {
        document::parse(&format!("value = {text}")).map_err(|problem| anyhow!(problem))?["value"].take()
    } else if key == "coordinators" || key == "host_names" {
        text.split(',').map(str::trim).collect()
    } else {
        text.into()
    };
    let mut place = settings;
    for part in key.split("__") {
        if !place.is_object() && !place.is_null() {
            bail!("what it reaches into is not a table");
        }
        place = &mut place[part];
    }
    *place = value;
    Ok(())
}

#[cfg(test)]
mod tests {
    use stoplog_worker::Config;

    use super::*;

    fn load(file: &[u8], environment: &[(&str, &str)]) -> Result<Config> {
        let path = tempfile::NamedTempFile::new()?;
        std::fs::write(&path, file)?;
        let environment = environment.iter().map(|(variable, value)| (variable.to_string(), value.to_string()));
        Settings::load(Some(path.path()), keys_of::<Config>(), environment)?.read(&[], Config::validate)
    }

    const FILE: &str = "name = \"w1\"\ncoordinators = [\"a:1\"]\ndata_dir = \"d\"\n";

    #[test]
    fn the_environment_overrides_the_file() {
        let environment = [
            ("STOPLOG_NAME", "007"),
            ("STOPLOG_SLOTS", "2"),
            ("STOPLOG_INSECURE", "True"),
            ("STOPLOG_COORDINATORS", "b:1, c:2"),
            ("STOPLOG_CONNECTIONS__PROD__BROKERS", "k:9092"),
            ("STOPLOG_SERVER", "not a key"),
        ];
        let config = load(FILE.as_bytes(), &environment).unwrap();
        assert_eq!((config.name.as_str(), config.slots, config.insecure), ("007", 2, true));
        assert_eq!(config.coordinators, ["b:1", "c:2"]);
        assert_eq!(config.connections.0["prod"].brokers, "k:9092");
    }

    #[test]
    fn a_file_from_windows_reads_the_same() {
        let text = format!("\u{feff}{}", FILE.replace('\n', "\r\n\r\n"));
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16] {
            assert_eq!(
                format!("{:?}", load(bytes, &[]).unwrap()),
                format!("{:?}", load(FILE.as_bytes(), &[]).unwrap())
            );
        }
    }

    #[test]
    fn a_mistake_is_named_and_a_secret_is_not() {
        let error = |more: &str| format!("{:#}", load(format!("{FILE}{more}").as_bytes(), &[]).unwrap_err());
        assert!(error("slot = 3").contains("did you mean `slots`?"));
        for leaky in ["token = hunter2hunter2", "token = 123456789", "[tokens]\nops = \"hunter2hunter2\""] {
            assert!(!error(leaky).contains("hunter2") && !error(leaky).contains("123456789"), "{}", error(leaky));
        }
    }
}
