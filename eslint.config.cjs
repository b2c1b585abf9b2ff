// CommonJS, so that NODE_PATH can name the folder that the linter is installed in.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error" } },
  { files: ["**/*.{cjs,mjs}"], languageOptions: { globals: globals.node } },
  // The console's tests hand functions to the page.
  { files: ["**/*.js", "tests/console/*"], languageOptions: { globals: globals.browser } },
  { files: ["crates/browser/src/*.js"], languageOptions: { sourceType: "script" } },
  {
    files: ["crates/console/assets/**/*.js"],
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Build elements with h(), so that text stays text.",
        })),
      ],
    },
  },
];
