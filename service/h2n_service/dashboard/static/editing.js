// A placement while it is edited: the draft, what it started from, and what others save meanwhile.

import { unsaved } from "./address.js";
import { callForTag, change, fromJson, outcome, signIn, toJson, unless } from "./api.js";
import { differences, inFormWords, readPlacement, writePlacement } from "./draft.js";
import { Unfinished } from "./filter.js";
import { useLive } from "./loading.js";
import { useEffect, useState } from "./vendor/preact.js";

const NOTHING = { data: null, etag: null };

export const readSaved = async (bandit, name) =>
  (await callForTag("GET", "console/placement", { bandit, name }).catch(unless("unknown_placement"))) ?? NOTHING;
const draftOf = ({ data }) => readPlacement(data ?? {});
/** Equal for two placements that the form would show alike. */
const spelling = (saved) => toJson(writePlacement(readPlacement(saved ?? {})));

/** The draft as the server takes it, or what is missing from it. */
function attempt(draft) {
  try {
    return { body: writePlacement(draft) };
  } catch (error) {
    if (error instanceof Unfinished) return { problem: error.message };
    throw error;
  }
}

/** Of a list: theirs, less the entries that I removed, and with those that I added. Of anything else, mine. */
function merged(before, mine, theirs) {
  if (!Array.isArray(theirs) || mine === true) return mine;
  const [had, have, listed] = [before, mine, theirs].map((each) => new Set(Array.isArray(each) ? each.map(toJson) : []));
  const kept = theirs.filter((entry) => have.has(toJson(entry)) || !had.has(toJson(entry)));
  const all = [...kept, ...(mine ?? []).filter((entry) => !had.has(toJson(entry)) && !listed.has(toJson(entry)))];
  return all.length > 0 ? all : mine && [];
}

/** A draft outlasts the sign-in form, which takes the editor's place when a key is forgotten or refused. */
function useKept(name, first) {
  const [state, setState] = useState(() => fromJson(sessionStorage.getItem(name)) ?? first);
  const { body } = attempt(state.draft);
  const hasChanges = !body || spelling(body) !== spelling(state.base.data);
  useEffect(() => (hasChanges ? sessionStorage.setItem(name, toJson(state)) : sessionStorage.removeItem(name)), [state]);
  useEffect(() => () => signIn.get() == null && sessionStorage.removeItem(name), []);
  useEffect(() => (unsaved.set(hasChanges), () => unsaved.set(false)), [hasChanges]);
  return [state, setState, hasChanges];
}

export function useEditing(bandit, name, first) {
  const [{ base, draft, adopted }, setState, hasChanges] = useKept(`h2n-draft:${toJson([bandit, name])}`, {
    base: first,
    draft: draftOf(first),
  });
  const { body, problem } = attempt(draft);
  const [isSaving, setSaving] = useState(false);
  const present = useLive(() => readSaved(bandit, name), [base.etag, isSaving]);
  const theirs = !isSaving && !present.isBehind && !present.error && present.data && present.data.etag !== base.etag && present.data;
  const changedBy = (other) => differences(draftOf(base), other);
  const takeTheirs = () => setState({ base: theirs, draft: draftOf(theirs), adopted: changedBy(draftOf(theirs)) });
  useEffect(() => void (theirs && !hasChanges && takeTheirs()));

  // The server refuses a write that does not start from what it has.
  const send = (method, sent) =>
    callForTag(method, "console/placement", { bandit, name }, sent, base.etag ? { "If-Match": base.etag } : { "If-None-Match": "*" });
  async function write(how) {
    setSaving(true);
    return change({ ...how, inWords: inFormWords }).finally(() => setSaving(false));
  }
  async function save() {
    if (isSaving) return;
    if (!body) return outcome.set({ tone: "bad", text: `Nothing was changed. ${problem}` });
    async function put() {
      const stored = await send("PUT", body);
      setState((latest) => ({ base: stored, draft: latest.draft === draft ? draftOf(stored) : latest.draft }));
      return true;
    }
    await write({ send: put, hasHappened: put, done: `The placement "${name}" of "${bandit}" is saved.` });
  }
  const remove = () =>
    write({
      send: () => send("DELETE"),
      hasHappened: async () => (await readSaved(bandit, name)).data == null,
      done: `The placement "${name}" of "${bandit}" is deleted.`,
    });

  const mine = changedBy(draft);
  const conflict = theirs && {
    isDeleted: theirs.data == null,
    theirs: draftOf(theirs),
    fields: changedBy(draftOf(theirs)),
    mine,
    takeTheirs,
    keepBoth() {
      const both = (field) => [field, merged(...[draftOf(base), draft, draftOf(theirs)].map((each) => each[field]))];
      const own = theirs.data ? Object.fromEntries(mine.map(both)) : draft;
      setState({ base: theirs, draft: { ...draftOf(theirs), ...own } });
    },
  };
  const setDraft = (changed) => setState((latest) => ({ base: latest.base, draft: changed }));
  const undo = () => setDraft(draftOf(base));
  const saved = base.data && writePlacement(draftOf(base));
  return { saved, draft, body, problem, hasChanges, isSaving, adopted, conflict, setDraft, undo, save, remove };
}
