//! An input without its hidden members.

use super::{BOOKMARKS_MAX, CLEAR, HIDDEN, Masks, Place};
use crate::input::{Branches, Input, Key, Plain, Scalar, Stop, Token, bad};

/// Where the bookmarked members of an item are, hidden or not.
pub type Bookmarks<Node> = [Option<Node>; BOOKMARKS_MAX];

pub struct Shown<'a, I: Input> {
    input: &'a mut I,
    masks: &'a mut Masks,
    bookmarks: Option<&'a mut Bookmarks<I::Node>>,
    /// Nothing may follow what is read.
    is_whole: bool,
}

impl<'a, I: Input> Shown<'a, I> {
    /// For a record that is known to be well formed.
    pub fn new(input: &'a mut I, masks: &'a mut Masks) -> Self {
        Self { input, masks, bookmarks: None, is_whole: false }
    }

    pub fn bookmarking(
        input: &'a mut I,
        masks: &'a mut Masks,
        bookmarks: &'a mut Bookmarks<I::Node>,
        is_whole: bool,
    ) -> Self {
        Self { input, masks, bookmarks: Some(bookmarks), is_whole }
    }
}

#[inline(always)]
fn note<Node>(bookmarks: &mut Option<&mut Bookmarks<Node>>, bookmark: Option<usize>, node: Node) {
    if let (Some(bookmark), Some(bookmarks)) = (bookmark, bookmarks) {
        bookmarks[bookmark] = Some(node);
    }
}

impl<I: Input> Input for Shown<'_, I> {
    type Node = (I::Node, Place);
    type Cursor = (I::Cursor, Place);

    const BASE64: bool = I::BASE64;
    const OPEN: bool = I::OPEN;

    #[inline]
    fn read(&mut self, (node, place): Self::Node) -> Result<Token<'_, Self::Cursor>, Stop> {
        Ok(match self.input.read(node)? {
            Token::Null => Token::Null,
            Token::Scalar(Scalar::Text(text)) if place != CLEAR && text.trim_start().starts_with(['{', '[']) => {
                return Err(bad("a dropped field's path leads into a string that holds JSON; drop that whole string"));
            }
            Token::Scalar(scalar) => Token::Scalar(scalar),
            Token::Object(object) => Token::Object((object, place)),
            Token::Array(array) => Token::Array((array, place)),
        })
    }

    fn member(&mut self, (object, place): &mut Self::Cursor) -> Result<Option<(&str, Self::Node)>, Stop> {
        if *place == CLEAR {
            return Ok(self.input.member(object)?.map(|(key, node)| (key, (node, CLEAR))));
        }
        let union = self.input.branches(object).cloned();
        while let Some((key, node)) = self.input.member(object)? {
            let (inner, bookmark) = self.masks.member_of(*place, union.as_ref(), key);
            note(&mut self.bookmarks, bookmark, node);
            if inner != HIDDEN {
                key.clone_into(&mut self.masks.key);
                return Ok(Some((&self.masks.key, (node, inner))));
            }
            self.input.skip(node)?;
        }
        Ok(None)
    }

    #[inline(always)]
    fn member_named(&mut self, (object, place): &mut Self::Cursor, key: &Key) -> Option<Self::Node> {
        let (inner, bookmark) = self.masks.member(*place, key.text());
        if inner == HIDDEN || (*place != CLEAR && self.input.branches(object).is_some()) {
            return None;
        }
        let node = self.input.member_named(object, key)?;
        note(&mut self.bookmarks, bookmark, node);
        Some((node, inner))
    }

    #[inline]
    fn element(&mut self, (array, place): &mut Self::Cursor) -> Result<Option<Self::Node>, Stop> {
        Ok(self.input.element(array)?.map(|node| (node, *place)))
    }

    fn skip(&mut self, (node, _): Self::Node) -> Result<(), Stop> {
        self.input.skip(node)
    }

    #[inline(always)]
    fn plain(&mut self, (node, place): Self::Node) -> Option<Plain<'_>> {
        if place == CLEAR { self.input.plain(node) } else { None }
    }

    fn verbatim(&mut self, (node, place): Self::Node) -> Option<&str> {
        if place == CLEAR { self.input.verbatim(node) } else { None }
    }

    fn branch(&self, (object, place): &Self::Cursor) -> Option<Self::Node> {
        self.input.branch(object).filter(|_| *place == CLEAR).map(|node| (node, CLEAR))
    }

    #[inline(always)]
    fn branches<'c>(&self, (object, _): &'c Self::Cursor) -> Option<&'c Branches> {
        self.input.branches(object)
    }

    fn position(&self, (node, _): Self::Node) -> Option<usize> {
        self.input.position(node)
    }

    fn finish(&mut self) -> Result<(), Stop> {
        if self.is_whole { self.input.finish() } else { Ok(()) }
    }
}
