//! The secret that keeps the log's digests from being guessed by someone who has the log and not the warehouse.

use stoplog_model::Hash;

use crate::{Error, Warehouse};

const PATH: &str = "salt";

impl Warehouse {
    /// `fresh` becomes the salt if there is none yet. The file is read once, and then remembered.
    pub async fn salt(&self, fresh: Hash) -> Result<Hash, Error> {
        let read = || async {
            self.create(PATH, fresh.to_string().into()).await?;
            Ok(Hash::of(&[&self.get(PATH).await?]))
        };
        self.salt.get_or_try_init(read).await.copied()
    }
}
