//! A member's name, prepared so that most comparisons are of a few integers.

const HEAD_BYTES: usize = 24;

type Head = [u64; HEAD_BYTES / 8];

#[inline(always)]
fn words(bytes: &[u8; HEAD_BYTES]) -> Head {
    std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]))
}

#[derive(Clone, Debug)]
pub struct Key {
    text: Box<str>,
    /// `"text":`, as JSON usually spells it.
    spelled: Box<[u8]>,
    /// The first bytes of `spelled`, and the bits that they occupy.
    head: Head,
    mask: Head,
}

impl Key {
    pub fn new(text: &str) -> Self {
        let spelled = format!("{}:", serde_json::Value::from(text)).into_bytes();
        let head = words(&std::array::from_fn(|index| spelled.get(index).copied().unwrap_or(0)));
        let mask = words(&std::array::from_fn(|index| if index < spelled.len() { 0xff } else { 0 }));
        Self { text: text.into(), spelled: spelled.into(), head, mask }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The length of this key and its colon, if `json` starts with them.
    #[inline(always)]
    pub fn opens(&self, json: &[u8]) -> Option<usize> {
        let found = match json.first_chunk().map(words) {
            Some(head) if self.spelled.len() <= HEAD_BYTES => self.has_head(head),
            _ => json.starts_with(&self.spelled),
        };
        found.then_some(self.spelled.len())
    }

    #[inline(always)]
    fn has_head(&self, head: Head) -> bool {
        (0..head.len()).fold(0, |differing, word| differing | (head[word] & self.mask[word]) ^ self.head[word]) == 0
    }
}

impl PartialEq for Key {
    /// No key's spelling is the start of another's, since its closing quote is the only one unescaped.
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.has_head(other.head) && (self.spelled.len() <= HEAD_BYTES || self.text == other.text)
    }
}
