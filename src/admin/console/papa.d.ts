// What the console uses of Papa Parse, which index.html loads as a global.

declare const Papa: {
  parse(
    text: string,
    settings: {
      delimiter: string;
      newline: string;
      fastMode: boolean;
      step(row: { data: string[]; errors: unknown[]; meta: { cursor: number } }, parser: { abort(): void }): void;
    },
  ): void;
  unparse(rows: string[][], settings: { quotes: boolean }): string;
};
