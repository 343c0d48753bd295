// Usage: node ioredis.js URL COUNT COMMAND ARG...
// Sends the command COUNT times in one pipeline, and prints how many were allowed.
const Redis = require("ioredis");

const [url, count, ...command] = process.argv.slice(2);
const redis = new Redis(url, { retryStrategy: () => null });
const pipeline = redis.pipeline();
for (let i = 0; i < Number(count); i++) pipeline.call(...command);

pipeline.exec().then((replies) => {
  let allowed = 0;
  for (const [error, reply] of replies) {
    if (error) throw error;
    allowed += reply[0];
  }
  console.log(allowed);
  return redis.quit();
});
