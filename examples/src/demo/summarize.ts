export interface Summary {
  words: number;
  /** The most frequent long words, most frequent first. */
  keywords: string[];
}

const WORD = /[\p{L}\p{N}][\p{L}\p{M}\p{N}'’_-]*/gu;

/** In most languages the short words are the ones that say nothing about the subject. */
const KEYWORD = /^\p{L}.{5,29}$/u;

export function summarize(text: string): Summary {
  const words = text.toLowerCase().match(WORD) ?? [];
  const counts = new Map<string, number>();
  for (const word of words) {
    if (KEYWORD.test(word)) counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  const ranked = [...counts].sort(([, a], [, b]) => b - a);
  return { words: words.length, keywords: ranked.slice(0, 4).map(([word]) => word) };
}
