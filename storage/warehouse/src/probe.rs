//! Checks that the store honours a request to create a file only if it is absent.

use bytes::Bytes;

use crate::{Error, Warehouse};

const PROBE: &str = "conditional-create.probe";

/// One overwrite proves nothing, since another node's check may just have deleted the probe.
const PROBES_MAX: usize = 3;

impl Warehouse {
    /// Fails if the store overwrites a file that it was told to create only if absent. Two leaders could then
    /// each write the same part of the history.
    pub async fn check_conditional_create(&self) -> Result<(), Error> {
        self.create(PROBE, Bytes::new()).await?;
        let mut is_honoured = false;
        for _ in 0..PROBES_MAX {
            is_honoured = is_honoured || !self.create(PROBE, Bytes::new()).await?;
        }
        self.delete(&[PROBE.into()]).await?;
        if is_honoured { Ok(()) } else { Err(self.ignores_conditions()) }
    }

    /// The same check, on an empty file that is known to exist and that nothing else deletes meanwhile.
    pub async fn check_not_overwritten(&self, probe: &str) -> Result<(), Error> {
        if self.create(probe, Bytes::new()).await? { Err(self.ignores_conditions()) } else { Ok(()) }
    }

    fn ignores_conditions(&self) -> Error {
        let header = if self.url().starts_with("gs:") { "x-goog-if-generation-match: 0" } else { "If-None-Match: *" };
        let cause = format!(
            "it ignores conditional puts (`{header}`), so one leader could overwrite another's files; use a store or \
             a version that supports them, and no proxy that drops the header"
        );
        Error::new("use the warehouse", self.url(), cause)
    }
}
