// A plugin that calls web hooks on the hosts that noorle.yaml grants.

/**
 * @param {string} url
 * @param {string | undefined} message
 * @returns {Promise<{status: number, body: string}>}
 */
export async function send(url, message) {
  try {
    const response = await fetch(
      url,
      message === undefined ? {} : { method: "POST", body: message },
    );
    return { status: response.status, body: await response.text() };
  } catch (error) {
    // A thrown string becomes the `err` of the result.
    throw `Cannot call ${url}: ${error}`;
  }
}
