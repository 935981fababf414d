//! Druid's `ioConfig` and `tuningConfig`: the topic, its format and the tasks.

use serde_json::json;
use stoplog_model::Period;

use super::{Section, Translator};

const REJECTIONS: [&str; 3] =
    ["lateMessageRejectionPeriod", "lateMessageRejectionStartDateTime", "earlyMessageRejectionPeriod"];

const SECURITY_PREFIXES: [&str; 4] = ["security.", "sasl.", "ssl.", "druid.dynamic.config."];

const USE_A_CONNECTION: &str = "credentials belong in a named connection; remove them here, write the spec out with \
    `stoplog preview --print-spec`, and set `source.connection`";

impl Translator {
    pub(super) fn io_config(&mut self, mut io: Section) {
        let stream = io.text("stream");
        match io.text("topic").or(stream) {
            _ if io.take("topicPattern").is_some() => {
                self.refuse(&io, "topicPattern", "it is not translated; write a Stoplog spec with `source.pattern`");
            }
            Some(topic) => self.spec["source"]["topic"] = topic.into(),
            None => self.refuse(&io, "topic", "it is missing"),
        }
        let earliest = ["useEarliestOffset", "useEarliestSequenceNumber"].map(|key| io.flag(key));
        self.spec["source"]["start"] = json!(if earliest.contains(&Some(true)) { "earliest" } else { "latest" });
        if earliest == [None; 2] {
            let how = "set `ioConfig.useEarliestOffset` to read what the topic holds already";
            self.warnings.push(format!("as in Druid, a new supervisor starts at the latest offsets; {how}"));
        }
        for (theirs, ours) in [("taskCount", "count"), ("replicas", "replicas")] {
            match io.text(theirs).map(|number| number.parse::<u32>()) {
                Some(Ok(number)) => self.spec["tasks"][ours] = number.into(),
                Some(Err(_)) => self.refuse(&io, theirs, "it must be a whole number"),
                None => {}
            }
        }
        match io.text("taskDuration").map(|text| iso_period(&text)) {
            Some(Some(period)) => self.spec["tasks"]["duration"] = json!(period),
            Some(None) => self.refuse(&io, "taskDuration", "it must be a period of weeks or less, like PT1H"),
            None => {}
        }
        for key in REJECTIONS.into_iter().chain(["headerBasedFilterConfig"]) {
            self.refuse_if_set(&mut io, key, "it is not translated; drop records with `transformSpec.filter`");
        }
        self.consumer(io.section("consumerProperties"));
        self.ignore_rest(io);
    }

    fn consumer(&mut self, mut properties: Section) {
        self.spec["source"]["brokers"] = self.require(&mut properties, "bootstrap.servers").into();
        if properties.text("isolation.level").is_some_and(|level| !level.eq_ignore_ascii_case("read_committed")) {
            self.refuse(&properties, "isolation.level", "Stoplog reads only committed records");
        }
        properties.keys.retain(|key, value| key != "security.protocol" || value != "PLAINTEXT");
        if let Some(key) =
            properties.keys.keys().find(|key| SECURITY_PREFIXES.iter().any(|start| key.starts_with(start)))
        {
            self.refuse(&properties, key, USE_A_CONNECTION);
        }
        self.ignore_rest(properties);
    }

    pub(super) fn format(&mut self, mut format: Section) {
        match format.text("type").or(format.text("format")).as_deref().unwrap_or("json") {
            "json" => {
                for key in ["assumeNewlineDelimited", "useJsonNodeReader"] {
                    if format.flag(key) == Some(true) {
                        self.refuse(&format, key, "Stoplog reads one JSON value from a record");
                    }
                }
                format.take("keepNullColumns");
                self.refuse_if_set(&mut format, "featureSpec", "Stoplog reads standard JSON");
            }
            "avro_stream" => self.decoder("avro", format.section("avroBytesDecoder")),
            "protobuf" => self.decoder("protobuf", format.section("protoBytesDecoder")),
            other => {
                return self.refuse(&format, "type", format!("Stoplog reads JSON, Avro and Protobuf, not `{other}`"));
            }
        }
        if format.flag("binaryAsString") == Some(true) {
            self.refuse(&format, "binaryAsString", "Stoplog keeps bytes as they are");
        }
        self.refuse_rest(format);
    }

    fn decoder(&mut self, format: &str, mut decoder: Section) {
        self.spec["source"]["format"] = format.into();
        match self.require(&mut decoder, "type").as_str() {
            "schema_registry" => {
                let first = decoder.take("urls").and_then(|urls| urls[0].as_str().map(String::from));
                self.spec["source"]["schema_registry"] =
                    first.unwrap_or_else(|| self.require(&mut decoder, "url")).into();
                for key in ["config", "headers"] {
                    self.refuse_if_set(&mut decoder, key, USE_A_CONNECTION);
                }
                self.ignore_rest(decoder);
            }
            "schema_inline" => self.spec["source"]["schema"] = self.require(&mut decoder, "schema").into(),
            "file" | "inline" => {
                let why = "Stoplog reads no compiled descriptor; use a registry, or the .proto text as `source.schema`";
                self.refuse(&decoder, "descriptor", why);
            }
            "" => {}
            other => self.refuse(&decoder, "type", format!("Stoplog has no decoder like `{other}`")),
        }
    }

    pub(super) fn tuning(&mut self, mut tuning: Section) {
        if tuning.flag("resetOffsetAutomatically") == Some(true) {
            self.spec["source"]["on_data_loss"] = json!("record-gap");
        }
        let tolerates_none = tuning.keys.get("maxParseExceptions").is_some_and(|most| most == 0);
        if tuning.flag("reportParseExceptions") == Some(true) || tolerates_none {
            tuning.take("maxParseExceptions");
            self.spec["table"]["on_bad_record"] = json!("halt");
        }
        self.ignore_rest(tuning);
    }
}

/// Reads `PT1H30M` or `P1DT2H`. Before the `T`, an `M` is months, which have no fixed length.
fn iso_period(text: &str) -> Option<Period> {
    let text = text.trim().to_uppercase();
    let body = text.strip_prefix('P')?;
    let (date, time) = body.split_once('T').unwrap_or((body, ""));
    (!date.contains(['Y', 'M'])).then(|| format!("{date}{time}").parse().ok())?
}
