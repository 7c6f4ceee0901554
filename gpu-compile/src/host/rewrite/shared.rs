//! Rewrites declarations of shared memory.

use super::{ATTRIBUTES, Rewriter, Scope};

impl Rewriter<'_> {
    /// A block runs on one operating-system thread, which keeps a copy for each block that waits.
    pub(super) fn static_shared(&mut self, at: usize) {
        self.tokens.replace(at, "thread_local");
        // CUDA accepts `alignas` between specifiers; C++ wants it first.
        let specifiers = (self.statement..)
            .take_while(|&at| !matches!(self.tokens.get(at), "" | "[" | "{" | ";"));
        let misplaced: Vec<_> = specifiers
            .filter(|&at| self.tokens.get(at) == "alignas")
            .collect();
        for keyword in misplaced {
            let attribute = keyword..self.tokens.skip(keyword + 1);
            self.tokens
                .insert_before(self.statement, self.tokens.join(attribute.clone()) + " ");
            self.tokens.remove(attribute);
        }
    }

    /// Turns the declaration into a `typedef`, and each name into a reference of that type.
    pub(super) fn dynamic_shared(&mut self, at: usize, keyword: usize) {
        let tokens: Vec<_> = self.declaration(at).collect();
        let end = tokens.last().map_or(at, |&(end, _)| end);
        // A template cannot be a `typedef`. It becomes a function, and each use a call.
        if self.tokens.get(self.statement) == "template"
            && let Some(&[(index, name), _]) = tokens.windows(2).find(|pair| pair[1].1 == "[")
        {
            self.tokens.replace(index, format!("(&{name}())"));
            self.tokens.replace(keyword, "static");
            self.tokens.replace(at, "");
            self.shared_templates.insert(name);
            return self
                .tokens
                .replace(end, " { return ::__gpu::dynamic_shared(); }");
        }
        let mut references = String::from(";");
        for pair in tokens.windows(2) {
            let [(index, name), (_, "[" | "," | ";")] = *pair else {
                continue;
            };
            if !self.tokens.is_identifier(index) {
                continue;
            }
            let alias = format!("__gpu_shared_{index}");
            let scope = self
                .scopes
                .iter()
                .filter(|scope| **scope != Scope::Linkage)
                .cloned()
                .collect();
            if self.dynamic_shared.insert((scope, name)) {
                references += &format!(
                    " static thread_local {alias}& {name} = *({alias}*)::__gpu_current->dynamic_shared;"
                );
            }
            self.tokens.replace(index, alias);
        }
        // The memory is page-aligned whatever the declaration asks for.
        for index in self.statement..end {
            if ATTRIBUTES.contains(&self.tokens.get(index)) {
                self.tokens.remove(index..self.tokens.skip(index + 1));
            }
        }
        if self.tokens.get(keyword + 1).starts_with('"') {
            self.tokens.replace(keyword + 1, "");
        }
        self.tokens.replace(keyword, "typedef");
        self.tokens.replace(at, "");
        self.tokens.replace(end, references);
    }
}
